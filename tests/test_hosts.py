"""The SDK inside a host program with its own libraries and resource limits."""

import os
import shutil
import subprocess
import sys
from io import BytesIO
from pathlib import Path

import pytest
from PIL import Image

import reid_sdk

SEARCH_PROGRAM = """
from reid_sdk import Gallery, Model
model = Model()
with Gallery.open("gallery", model) as gallery:
    assert "person00" in gallery.search("query.png", text="black jacket")[0].path.name
"""

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="the resource limits are Linux-specific"
)


@pytest.fixture
def run_python(examples, tmp_path):
    shutil.copytree(examples, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))

    def run_program(program, *wrapper, **environment):
        command = [*wrapper, sys.executable, "-c", program]
        result = subprocess.run(
            command,
            cwd=tmp_path,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert result.returncode == 0, result.stderr
        return result.stdout + result.stderr

    return run_program


def test_sdk_prints_nothing_configures_no_logging_and_opens_no_socket(run_python, tmp_path):
    (tmp_path / "gallery/bad.jpg").touch()
    prologue = "import logging, sys\n"
    prologue += "sys.addaudithook(lambda name, _: name.startswith('socket.') and print(name))"
    epilogue = "assert (logging.root.handlers, logging.root.level) == ([], logging.WARNING)\n"
    assert (
        run_python(prologue + SEARCH_PROGRAM + epilogue + "assert 'torch' not in sys.modules") == ""
    )


def test_sdk_works_with_torch_and_opencv_loaded(run_python):
    pytest.importorskip("cv2", exc_type=ImportError)
    epilogue = "embeddings = model.embed(cv2.imread('query.png'), color='bgr')\n"
    epilogue += "print(embeddings[0] @ model.embed('query.png')[0])"
    assert float(run_python("import cv2, torch" + SEARCH_PROGRAM + epilogue)) == pytest.approx(1)


def test_single_cpu_affinity_starts_no_threads(run_python):
    prologue = "import os, threading\nos.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    assert run_python(prologue + SEARCH_PROGRAM + "print(threading.active_count())") == "1\n"


def test_model_and_gallery_work_after_fork(run_python):
    program = """
import multiprocessing, pathlib
crops, gallery = sorted(pathlib.Path("gallery").glob("*.jpg")), Gallery.open("site.db", model)
gallery.add(crops)

def add_and_search(_):
    return gallery.add(crops) and len(gallery.search("query.png", text="black jacket"))

with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(add_and_search, range(4)), len(gallery))
"""
    assert run_python(SEARCH_PROGRAM + program) == "[10, 10, 10, 10] 180\n"


def test_search_works_with_read_only_package_home_and_gallery(run_python, tmp_path):
    shutil.copytree(Path(reid_sdk.__file__).parent, tmp_path / "reid_sdk")
    subprocess.run(["chmod", "-R", "a-w", tmp_path], check=True)
    drop_privileges = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    assert (
        run_python(
            SEARCH_PROGRAM + "import os; print(os.access('.', os.W_OK))",
            *drop_privileges,
            HOME=str(tmp_path),
        )
        == "False\n"
    )
    assert not list(tmp_path.rglob(".reid-cache"))


def test_oversized_input_is_rejected_within_100_mb(run_python, tmp_path):
    for name, side in ("large", 9000), ("bomb", 12_000), ("huge", 20_000):
        Image.new("1", (side, side)).save(stream := BytesIO(), "PNG")
        (tmp_path / f"{name}.png").write_bytes(stream.getvalue())
    program = """
import psutil, resource, warnings
from reid_sdk import ReidError
warnings.simplefilter("ignore")  # Pillow warns of bomb.png
limit = psutil.Process().memory_info().vms + (100 << 20)
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
for query in *((f"{name}.png", None) for name in ("large", "bomb", "huge")), (None, "red " * 10**7):
    try:
        model.embed_query(*query)
    except ReidError as error:
        print(error)
"""
    large, bomb, huge, text = run_python(SEARCH_PROGRAM + program).splitlines()
    assert all("64,000,000 pixels" in message for message in (large, bomb, huge))
    assert "96 tokens" in text
