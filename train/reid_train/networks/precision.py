"""Mixed-precision training of the backbone, on devices with native bfloat16."""

from functools import cache, partial

import torch
from torch import Tensor, nn


def create_autocast_context(device: torch.device, enabled: bool) -> torch.autocast:
    """Return a bfloat16 autocast context, which is disabled if `device` would emulate it."""
    return torch.autocast(device.type, torch.bfloat16, enabled and has_native_bfloat16(device))


def keep_slow_convolutions_in_float32(network: nn.Module) -> None:
    """Exempt strided and large-kernel grouped convolutions, which are slow in CPU bfloat16."""
    for layer in network.modules():
        if not isinstance(layer, nn.Conv2d) or layer.groups == 1:
            continue
        if max(layer.stride) > 1 or max(layer.kernel_size) > 3:
            layer.forward = partial(_convolve_in_float32, layer)  # type: ignore[method-assign]


@cache
def has_native_bfloat16(device: torch.device) -> bool:
    """Return whether `device` has bfloat16 instructions."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _convolve_in_float32(layer: nn.Conv2d, input: Tensor) -> Tensor:
    with torch.autocast("cpu", enabled=False):
        return nn.Conv2d.forward(layer, input.float()).to(input.dtype)
