"""The noise on a sinogram, and the data fit that it calls for."""

import math
from dataclasses import replace
from typing import cast

from torch import Tensor
from torch.nn import functional

from gsnr.linalg.krylov import EXACT, Effort
from gsnr.objective.fidelity import Fidelity
from gsnr.operators.axis import agreement
from gsnr.operators.base import Operator
from gsnr.operators.radon import Radon

_ORDER = 4  # of the differences, which leave little of a smooth view
_DEVIATION = 0.6745 * math.sqrt(math.comb(2 * _ORDER, _ORDER))  # their median size for unit noise
_SHADOW = 0.1  # of the longest ray; shorter ones are air, and tell nothing of the object's noise
_MODEL_SHARE = 0.05  # of the variance of a typical ray; not even the brightest is trusted more
_OVER_AIR = 1.5  # the noise of rays through the object, over that of all rays
_MOST_BLUR = 3.0  # how much louder than between neighbouring pixels a detector's noise can be


class _Nonnegative(Fidelity):
    def prox(self, v: Tensor, step: float, effort: Effort = EXACT) -> Tensor:
        return cast(Radon, self.operator).nonnegative_prox(v, self.y, 1 / step)


def _in_shadow(y: Tensor) -> Tensor:
    return y.abs() >= _SHADOW * y.abs().max()


def sinogram_noise(y: Tensor, operator: Operator) -> float:
    """That of a typical ray through the object. Fine detail looks like noise, but the views agree on it."""
    first = y.reshape(-1, *y.shape[-2:])[0]
    return min(_roughness(y), _OVER_AIR * agreement(first, cast(Radon, operator).angles).noise)


def _roughness(y: Tensor) -> float:
    if y.shape[-1] <= 2 * _ORDER:
        return 0.0
    along = y.diff(_ORDER, -1).abs()
    shadow = _in_shadow(y[..., _ORDER // 2 : -_ORDER // 2])
    noise = along[shadow].median().item() / _DEVIATION
    if y.shape[-2] <= 4 * _ORDER:
        return noise
    # A scintillator spreads noise along the detector but not from view to view, as the calmest pixels show.
    across = y.diff(_ORDER, -2).abs()[..., _ORDER // 2 : -_ORDER // 2]
    blur = (across.median(-2).values / along.median(-2).values).nanquantile(0.1).item()
    return noise * blur if 1 < blur < _MOST_BLUR else noise


def ray_fit(plain: Fidelity, integrals: Tensor, transmission: bool) -> Fidelity:
    """What takes the place of the `plain` fit to these line `integrals`, which are in their own units."""
    y = plain.y
    # No matter has a negative density, but a difference of two scans or a scale like Hounsfield's does.
    negative = (y < -0.05 * y.max() - 3 * plain.noise).float().mean() > 0.01
    fit = plain if negative else _Nonnegative(plain.operator, y, plain.sensor, floor=0.0)
    if not transmission:
        return fit
    # Weights from each ray's own noisy count would favour the rays that came out too bright.
    planes = integrals.detach().to(y).reshape(-1, 1, *y.shape[-2:])
    depth = functional.avg_pool2d(planes, (1, 5), 1, (0, 2), count_include_pad=False).view(y.shape)
    variance = (depth - depth[_in_shadow(depth)].median()).clamp_max(8).exp()
    weights = (_MODEL_SHARE + variance).rsqrt()
    return replace(fit, operator=cast(Radon, plain.operator).weighted(weights), y=weights * y)
