"""The non-uniform FFT, by FINUFFT. It works on the host."""

import threading
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gsnr.errors import import_extra
from gsnr.linalg.arrays import apply_linear

# Single precision is for restoring, where a tighter grid is three times quicker and still below any noise.
_PLANS = {
    torch.complex64: {"eps": 1e-4, "upsampfac": 1.25, "dtype": "complex64"},
    torch.complex128: {"eps": 1e-13, "dtype": "complex128"},
}
# One thread sums in a fixed order, so that results repeat. A large picture's round-off passes the accuracy.
_OPTIONS = {"nthreads": 1, "allow_tol_too_small": 1, "showwarn": 0}


class Nufft:
    """Σ x e^(−i ω·r) of complex pictures at fixed frequencies ω, with r counted from pixel N // 2.

    Parameters
    ----------
    sides
        The pictures' height and width.
    points
        ω as (2, ...), in radians a pixel. A picture's samples take the shape of the later axes.
    extra
        The extra to recommend if FINUFFT is missing.
    """

    def __init__(self, sides: tuple[int, ...], points: np.ndarray, extra: str) -> None:
        self._sides, self._points, self._extra = sides, points, extra
        self._threads = threading.local()  # a plan serves one call at a time

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Nufft, (self._sides, self._points, self._extra)

    def _plan(self, dtype: torch.dtype) -> Any:
        plans: dict[Any, Any] = vars(self._threads)
        if dtype not in plans:
            plan = import_extra("finufft", self._extra).Plan(2, self._sides, **_PLANS[dtype], **_OPTIONS)
            plan.setpts(*self._points.reshape(2, -1).astype(np.finfo(plan.dtype).dtype, order="C"))
            plans[dtype] = plan
        return plans[dtype]

    def _run(self, adjoint: bool, x: Tensor) -> Tensor:
        plan, (taken, made) = (
            self._plan(x.dtype),
            (self._sides, self._points.shape[1:])[:: -1 if adjoint else 1],
        )
        planes = np.ascontiguousarray(x.reshape(-1, *taken).numpy(force=True))
        results = [plan.execute_adjoint(one.ravel()) if adjoint else plan.execute(one) for one in planes]
        return torch.from_numpy(np.stack(results)).to(x.device).view(*x.shape[: -len(taken)], *made)

    def __call__(self, x: Tensor, adjoint: bool = False) -> Tensor:
        """The samples of the pictures `x`; or for the `adjoint`, pictures from the samples `x`."""
        return apply_linear(partial(self._run, adjoint), partial(self._run, not adjoint), x)
