import json
import shutil
from hashlib import sha256
from types import SimpleNamespace

from reid_sdk import diagnosis
from reid_sdk.inference.manifest import SHIPPED_DIRECTORY


def list_faults(*models):
    return [finding.text for finding in diagnosis.diagnose(models) if finding.is_fault]


def test_the_shipped_models_match_their_reference_embeddings():
    findings = {finding.subject: finding.text for finding in diagnosis.diagnose()}
    assert "reference in fp32" in findings["gsc on cpu"]
    assert "reference in fp32" in findings["sketch on cpu"]


def test_a_graph_that_runs_but_is_wrong_is_a_fault(tmp_path):
    directory = shutil.copytree(SHIPPED_DIRECTORY / "gsc", tmp_path / "model")
    other = shutil.copy(SHIPPED_DIRECTORY / "sketch/text.onnx", directory)
    manifest = json.loads((directory / "manifest.json").read_text())
    manifest["files"]["text.onnx"] = sha256((directory / other).read_bytes()).hexdigest()
    (directory / "manifest.json").write_text(json.dumps(manifest))
    assert "gives wrong embeddings" in list_faults(str(directory))[0]


def test_two_runtimes_are_a_fault_with_its_fix(monkeypatch):
    both = [SimpleNamespace(name=n, version="1") for n in ("onnxruntime", "onnxruntime_gpu")]
    monkeypatch.setattr(diagnosis, "distributions", lambda: both)
    assert (
        "pip uninstall onnxruntime onnxruntime-gpu && pip install onnxruntime-gpu"
        in list_faults()[0]
    )


def test_a_driver_without_working_cuda_is_a_fault(monkeypatch):
    monkeypatch.setattr(diagnosis, "has_cuda_driver", lambda: True)
    monkeypatch.setattr("reid_sdk.inference.device.has_cuda_driver", lambda: False)
    assert "cuda" in list_faults("gsc")[0]
