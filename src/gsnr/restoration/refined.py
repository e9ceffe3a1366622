"""From a result on an instrument's `refined` grid to one on the user's."""

from dataclasses import replace

import torch
from torch import Tensor

from gsnr.linalg.krylov import Effort, cg
from gsnr.linalg.resampling import Resampling, lanczos, regridded
from gsnr.operators.base import Operator
from gsnr.restoration.result import Result

_CORRECTION = Effort(0.01, 12)


def on_own_grid(result: Result, refined: Operator, operator: Operator) -> Result:
    """`result` is that of one picture, as tensors with a batch axis."""
    fine, sides = refined.space.sides, operator.space.sides
    resampling, exact = Resampling(fine, sides, lanczos), not (operator.ill_conditioned or operator.blind)

    def moved(plane: Tensor) -> Tensor:
        x = resampling(plane)
        if not exact:
            return x
        # It has to give the measurements that the finer picture gives, which are free of the noise.
        # Iterating on those, and not on the picture, takes less memory.
        misfit = refined.forward(plane) - operator.forward(x)
        return x + operator.backward(
            cg(lambda y: operator.forward(operator.backward(y)), misfit, _CORRECTION)
        )

    planes = result.image.reshape(-1, 1, *fine)  # one at a time, to bound the memory
    image, bars = torch.cat([moved(plane[None]) for plane in planes]), result.error_bars
    bars = resampling(bars).clamp_min(bars.min()) if len(bars) else bars
    psf = operator.psf
    if operator.blind and result.psf is not None:
        psf = regridded(torch.from_numpy(result.psf), fine, sides)
    return replace(
        result,
        image=image.reshape(1, *operator.shape),
        error_bars=bars,
        choices=result.choices | {"grid": f"restored at {'x'.join(map(str, fine))}, then resampled"},
        operator=operator.with_psf(psf) if operator.blind else None,
        psf=None if psf is None else psf.numpy(),
    )
