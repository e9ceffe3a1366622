"""Where the work runs."""

import torch

from gsnr.errors import InputError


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
