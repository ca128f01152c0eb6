"""A model directory and its manifest."""

from dataclasses import dataclass
from hashlib import sha256
from os import PathLike
from pathlib import Path
from typing import Self

import msgspec

from reid_sdk.errors import ReidError
from reid_sdk.preprocessing.modality import Modality

FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"
IMAGE_GRAPH, FP16_IMAGE_GRAPH = "image.onnx", "image.fp16.onnx"
TEXT_GRAPH, FUSION_GRAPH = "text.onnx", "fuse.onnx"
DETECTOR_METHOD, DETECTOR_GRAPH = "detector", "detector.onnx"
TOKENIZER_FILE, LEXICON_FILE = "tokenizer.json", "lexicon.txt"
EXAMPLE_IMAGE_FILE, REFERENCE_OUTPUTS_FILE = "example.png", "example.json"
SHIPPED_DIRECTORY = Path(__file__).parents[1] / "shipped"


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """The content of manifest.json. docs/model-directory.md defines each field."""

    format: int = FORMAT_VERSION
    method: str
    space: str
    height: int
    width: int
    dim: int
    batch: int | None = None  # the only batch size that an imported graph takes
    modalities: tuple[Modality, ...]
    max_tokens: int | None  # None if the model takes no text
    precision: str
    trained_on: tuple[str, ...]
    licence: str
    files: dict[str, str] = {}  # each file's SHA-256


class ReferenceOutputs(msgspec.Struct, frozen=True):
    """The embeddings that torch computed for the directory's example image and description."""

    image: list[float]
    description: str | None = None
    text: list[float] = []
    fused: list[float] = []


def get_modality_graph_name(modality: Modality) -> str:
    """Return the name of the optional graph that has only the stem of `modality`."""
    return f"image.{modality}.onnx"


def list_shipped_models() -> list[str]:
    """Return the names of the models inside the package."""
    return sorted(path.parent.name for path in SHIPPED_DIRECTORY.glob(f"*/{MANIFEST_FILE}"))


@dataclass(frozen=True)
class ModelDirectory:
    """A directory whose files are checked against its manifest as they are read."""

    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, model: str | PathLike[str]) -> Self:
        """Read a manifest. A shipped model's name always means that model; "./gsc" is a path."""
        shipped_models = list_shipped_models()
        path = SHIPPED_DIRECTORY / model if model in shipped_models else Path(model)
        try:
            fields = msgspec.json.decode((path / MANIFEST_FILE).read_bytes())
            if fields["format"] > FORMAT_VERSION:
                raise ReidError(
                    f"{path}: format {fields['format']} needs a newer reid-sdk. Upgrade to use it."
                )
            return cls(path.absolute(), msgspec.convert(fields, Manifest))
        except OSError as error:
            raise ReidError(
                f"model {model}: cannot read its {MANIFEST_FILE} ({error.strerror}). "
                f"Use {', '.join(shipped_models)} or an exported model directory."
            ) from None
        except (msgspec.DecodeError, KeyError, TypeError) as error:
            raise ReidError(
                f"{path / MANIFEST_FILE}: not valid ({error}). Export the model again."
            ) from None

    def read_file(self, name: str) -> bytes:
        """Return a file's content, or raise `ReidError` if it is missing or has changed."""
        try:
            content = (self.path / name).read_bytes()
        except OSError as error:
            raise ReidError(
                f"{self.path / name}: {error.strerror}. Export the model again."
            ) from None
        if sha256(content).hexdigest() != self.manifest.files.get(name):
            raise ReidError(
                f"{self.path / name}: changed since its export. Export the model again."
            )
        return content
