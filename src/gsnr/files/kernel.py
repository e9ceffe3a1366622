"""A blur kernel from a file or from its name."""

import numpy as np

from gsnr.errors import InputError
from gsnr.files.arrays import read_array

MAX_SIGMA = 500
_RADIUS_IN_SIGMAS = 4


def read_kernel(spec: str) -> np.ndarray:
    """A 2-D float64 kernel from a file, as it is stored, or from `gaussian:SIGMA` in pixels."""
    name, _, sigma = str(spec).partition(":")
    if name.lower() == "gaussian":
        return _gaussian(sigma)
    kernel = read_array(spec)
    if kernel.ndim > 2:
        kernel = kernel.squeeze()
    if kernel.ndim > 2 or np.iscomplexobj(kernel):
        raise InputError(f"the kernel {spec} is {kernel.dtype} of shape {kernel.shape}; give a real 2-D one")
    if not np.isfinite(kernel).all():
        raise InputError(f"the kernel {spec} holds NaN or infinity; replace them with numbers")
    return np.atleast_2d(kernel).astype(np.float64)


def _gaussian(text: str) -> np.ndarray:
    try:
        sigma = float(text)
    except ValueError:
        sigma = np.nan
    if not 0 < sigma <= MAX_SIGMA:
        raise InputError(
            f"a Gaussian's sigma must be above 0 and at most {MAX_SIGMA} pixels, not {text!r}; "
            "write it as in gaussian:1.6"
        )
    radius = int(_RADIUS_IN_SIGMAS * sigma + 0.5)
    profile = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return np.outer(profile, profile) / profile.sum() ** 2
