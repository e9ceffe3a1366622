"""What this machine offers: its device, its fastest arithmetic and its memory."""

import psutil
import torch

from gsnr.errors import InputError, TooLargeError


def pick_device(name: str | None) -> torch.device:
    """The named device, or a CUDA GPU if there is one. Apple's GPU lacks the float64 that set-up needs."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, dtype=torch.float64, device=name).device
    except (RuntimeError, AssertionError, TypeError) as error:  # torch asserts when it was built without CUDA
        raise InputError(
            f"the device {name!r} cannot be used here; choose cpu, or cuda on a machine with a GPU"
        ) from error


def fast_precision(device: torch.device) -> torch.autocast:
    """Run convolutions in bfloat16 where the hardware has it; emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def fits_memory(size: float) -> bool:
    return size <= 0.8 * psutil.virtual_memory().total


def require_memory(size: float, what: str, remedy: str) -> None:
    if not fits_memory(size):
        raise TooLargeError(
            f"{what} needs {size / 2**30:,.0f} GiB, more than this machine can give; {remedy}"
        )
