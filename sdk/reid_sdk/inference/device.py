"""Device names, and the choice that "auto" makes."""

import ctypes
import logging
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from reid_sdk.errors import ReidError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Device:
    """A parsed device name: "cpu", "cuda[:N]" or "tensorrt[:N]"."""

    name: str

    @property
    def backend(self) -> str:
        return self.name.partition(":")[0]

    @property
    def index(self) -> int:
        return int(self.name.partition(":")[2] or 0)

    @property
    def is_gpu(self) -> bool:
        return self.name != "cpu"

    @property
    def memory_location(self) -> tuple[str, int]:
        """The device type and index by which onnxruntime names this device's memory."""
        return "cuda" if self.is_gpu else "cpu", self.index

    def build_error(self, cause: object, remedy: str) -> ReidError:
        """Return the error for this device's failure to start."""
        return ReidError(f'`device` "{self.name}": {cause}. {remedy}, or pass `device="cpu"`.')


CPU = Device("cpu")


def start_on_device[T](name: str, start: Callable[[Device], T]) -> T:
    """Return `start(device)`. Only "auto" falls back, from CUDA to the CPU, and it logs why.

    Raises:
        ReidError: `name` is unknown, or names a GPU that does not start.
    """
    if not re.fullmatch(r"auto|cpu|(cuda|tensorrt)(:\d{1,4})?", str(name)):
        raise ReidError(
            f'`device` must be "auto", "cpu", "cuda[:N]" or "tensorrt[:N]", got {name!r}.'
        )
    if name != "auto":
        if (device := Device(name)).is_gpu and not has_cuda_driver():
            raise device.build_error("no NVIDIA driver was found", "Install one")
        return start(device)
    if has_cuda_driver():
        try:
            return start(Device("cuda"))
        except ReidError as error:
            logger.warning("Running on the CPU. %s", error)
    return start(CPU)


@cache
def has_cuda_driver() -> bool:
    """Return whether NVIDIA's driver library loads."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True
