"""Restore pictures from incomplete linear measurements.

Names are imported on first use, so that the command can print its help without loading torch.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "errors": ("GsnrError", "InputError", "TooLargeError", "ConvergenceError"),
    "restorer": ("restore", "Restorer", "Result"),
    "settings": ("Settings",),
    "simulation": ("simulate",),
    "scores": ("psnr", "ssim"),
    "model": ("Model",),
    "modes.select": ("null_modes",),
    "penalty": ("Penalty",),
    "problem": ("Problem",),
    "operators.base": ("Operator",),
    "operators.downsample": ("Downsample",),
    "operators.blur": ("Blur", "Blurred"),
    "operators.bayer": ("Bayer",),
    "operators.mask": ("Mask",),
    "operators.matrix": ("Matrix",),
    "operators.hadamard": ("Hadamard",),
    "operators.kspace": ("KSpace",),
    "operators.foreign": ("Function", "as_operator"),
    "operators.checks": ("dot_test",),
    "graphs.grid": ("Grid", "Plate", "Identity"),
    "graphs.colour": ("Colour",),
    "graphs.explicit": ("Laplacian",),
    "denoisers.tv": ("TV",),
    "denoisers.wavelet": ("Wavelet",),
    "denoisers.wrappers": ("Equivariant", "Scaled"),
    "export": ("to_deepinv",),
    "training.learned_graph": ("learn_graph",),
    "trainer": ("train",),
    "evaluation": ("evaluate", "Training"),
    "analysis": ("analyze",),
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'gsnr' has no attribute {name!r}")
    return getattr(import_module(f"gsnr.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
