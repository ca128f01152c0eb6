"""Checks of this installation, with the fix for each fault."""

import platform
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import distributions

import msgspec
import numpy as np

from reid_sdk.errors import ReidError
from reid_sdk.inference.device import has_cuda_driver
from reid_sdk.inference.manifest import (
    EXAMPLE_IMAGE_FILE,
    REFERENCE_OUTPUTS_FILE,
    ModelDirectory,
    ReferenceOutputs,
    list_shipped_models,
)
from reid_sdk.inference.model import Model

PACKAGES = ("reid-sdk", "numpy", "pillow", "tokenizers")
RUNTIMES = ("onnxruntime", "onnxruntime-gpu", "onnxruntime-directml", "onnxruntime-openvino")
MIN_COSINE = {"fp32": 0.999, "fp16": 0.995, "int8": 0.9}


@dataclass(frozen=True)
class Finding:
    subject: str
    text: str
    is_fault: bool = False


def diagnose(models: Sequence[str] = ()) -> Iterator[Finding]:
    """Check the installed packages, and each model on each device.

    Args:
        models: Names or directories. By default, the shipped models.

    Yields:
        One finding for each check.
    """
    yield Finding("python", f"{platform.python_version()} on {platform.platform()}")
    versions = {str(each.name).lower().replace("_", "-"): each.version for each in distributions()}
    runtimes = [name for name in RUNTIMES if name in versions]
    yield from (
        Finding(name, versions[name]) for name in (*PACKAGES, *runtimes) if name in versions
    )
    if len(runtimes) > 1:
        fix = f"pip uninstall {' '.join(runtimes)} && pip install {runtimes[-1]}"
        yield Finding("packages", f"these overwrite each other's files. Run: {fix}", is_fault=True)
    if not has_cuda_driver():
        yield Finding("cuda", "no NVIDIA driver, so models run on the CPU")
    for device in ("cpu", "cuda") if has_cuda_driver() else ("cpu",):
        for name in models or list_shipped_models():
            try:
                yield Finding(f"{name} on {device}", _compare_with_reference(name, device))
            except ReidError as error:
                yield Finding(f"{name} on {device}", str(error), is_fault=True)


def _compare_with_reference(name: str, device: str) -> str:
    model, directory = Model(name, device), ModelDirectory.open(name)
    if REFERENCE_OUTPUTS_FILE not in model.manifest.files:
        model.embed(np.zeros((model.manifest.height, model.manifest.width), np.uint8))
        return "runs; an imported model has no reference embeddings"
    image = directory.read_file(EXAMPLE_IMAGE_FILE)
    reference = msgspec.json.decode(
        directory.read_file(REFERENCE_OUTPUTS_FILE), type=ReferenceOutputs
    )
    pairs = [(model.embed(image, modality="visible"), reference.image)]
    if text := reference.description:
        pairs.append((model.embed_query(text=text), reference.text))
        pairs.append((model.embed_query(image, text, modality="visible"), reference.fused))
    cosine = np.min([actual[0] @ expected for actual, expected in pairs])
    if not cosine >= MIN_COSINE[model.precision]:
        raise ReidError(
            f"gives wrong embeddings (cosine {cosine:.4f} with the reference). "
            "Reinstall onnxruntime, or try another version of it."
        )
    return f"matches the reference in {model.precision} (cosine {cosine:.5f})"
