"""Checkpoints: a safetensors file with the weights and the configuration of their network."""

from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import msgspec
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from reid_sdk.errors import ReidError
from reid_sdk.preprocessing.transforms import PREPROCESSING_VERSION
from reid_sdk.utils.filesystem import write_atomically
from reid_train.networks.network import Network
from reid_train.networks.text import TextEncoderConfig
from reid_train.recipes import Recipe

FORMAT_VERSION = 1
CHECKPOINT_FILE_NAME = "checkpoint.safetensors"
RESUME_FILE_NAME = "resume.safetensors"
SHIPPED_DIRECTORY = Path(__file__).with_name("shipped")
HEADER_KEY = "reid-sdk"
NETWORK_PREFIX = "network."
OPTIMIZER_PREFIX = "optimiser."  # only in a resume file
OPEN_LICENCE = "Apache-2.0, and the terms of the pretrained weights named in trained_on"
INHERITED_LICENCE = "The terms of the data and the pretrained weights named in trained_on"


class Header(msgspec.Struct, frozen=True):
    """A checkpoint's metadata. The field names are stored as JSON keys."""

    recipe: Recipe
    language: TextEncoderConfig | None  # None if the network takes no text
    trained_on: tuple[str, ...]  # pretrained weights and datasets, earliest first
    licence: str
    data: str  # fingerprint of the run's inputs
    step: int = 0
    format: int = FORMAT_VERSION


@dataclass(frozen=True)
class Checkpoint:
    """A header, and tensors by name."""

    header: Header
    tensors: dict[str, Tensor]

    @classmethod
    def load(cls, source: str | Path) -> Checkpoint:
        """Read a checkpoint.

        Args:
            source: A shipped model's name, a file, or a directory with a checkpoint file.

        Raises:
            ReidError: The file is missing, invalid, or has a newer format.
        """
        shipped = {file.stem: file for file in SHIPPED_DIRECTORY.glob("*.safetensors")}
        path = shipped.get(source, Path(source)) if isinstance(source, str) else source
        path = path / CHECKPOINT_FILE_NAME if path.is_dir() else path
        try:
            with safe_open(path, "pt") as file:
                fields = msgspec.json.decode((file.metadata() or {})[HEADER_KEY])
                if fields["format"] > FORMAT_VERSION:
                    raise ReidError(
                        f"{path}: has format {fields['format']} from a newer reid-sdk, but this "
                        f"version reads up to {FORMAT_VERSION}. Upgrade reid-sdk."
                    )
                return cls(msgspec.convert(fields, Header), load_file(path))
        except FileNotFoundError:
            cause = "no such checkpoint"
        except (OSError, KeyError, TypeError, SafetensorError, msgspec.DecodeError) as error:
            cause = f"not a reid-sdk checkpoint ({error})"
        raise ReidError(
            f"{path}: {cause}. Use the {CHECKPOINT_FILE_NAME} of a training or adaptation run."
        )

    @classmethod
    def from_network(cls, network: Network, header: Header) -> Checkpoint:
        """Create a checkpoint of the weights alone, in the recipe's `stored_as` precision."""
        dtype = getattr(torch, header.recipe.stored_as)
        return cls(
            header,
            {
                # Vectors stay in float32: a running variance can overflow or underflow float16.
                NETWORK_PREFIX + name: value.to(dtype) if value.ndim > 1 else value
                for name, value in network.state_dict().items()
            },
        )

    def save(self, path: Path) -> None:
        """Write the checkpoint to `path` atomically."""
        tensors = {name: value.detach().cpu().contiguous() for name, value in self.tensors.items()}
        metadata = {HEADER_KEY: msgspec.json.encode(self.header).decode()}
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(save(tensors, metadata))

    def select_tensors(self, prefix: str) -> dict[str, Tensor]:
        """Return the tensors whose names start with `prefix`, with that prefix removed."""
        return {
            name.removeprefix(prefix): value
            for name, value in self.tensors.items()
            if name.startswith(prefix)
        }

    def build_network(self) -> Network:
        """Return the network with these weights, on the CPU, in evaluation mode."""
        network = Network(self.header.recipe.network, self.header.language)
        network.load_state_dict(self.select_tensors(NETWORK_PREFIX))
        return network.eval()

    def compute_space(self) -> str:
        """Hash the weights and preprocessing. Embeddings are comparable only within one space."""
        size = self.header.recipe.network.width, self.header.recipe.network.height
        digest = sha256(f"{PREPROCESSING_VERSION} {size}".encode())
        for _, value in sorted(self.select_tensors(NETWORK_PREFIX).items()):
            digest.update(value.cpu().numpy().tobytes())
        return digest.hexdigest()[:16]
