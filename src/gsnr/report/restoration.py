"""The page behind `gsnr restore --report`."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gsnr.linalg.arrays import Data, rms
from gsnr.linalg.executor import middle, region
from gsnr.linalg.krylov import Effort
from gsnr.objective.fidelity import Levels
from gsnr.operators.base import MODEL_ERROR, Operator, brief_settings, least_damping
from gsnr.report.page import PREVIEW_SIDE, picture_url, reduced, render
from gsnr.restoration.result import Result

_WINDOW = 512  # of a large picture; reducing its inferred part would average the fine detail away
_EFFORT = Effort(1e-3, 100)


class Split(NamedTuple):
    measured: Tensor
    inferred: Tensor
    whole: bool  # or only the middle of the picture


def split(x: Tensor, operator: Operator, noise: float) -> Split:
    """A picture (1, *shape) as the part that the instrument fixes and the part that was guessed."""
    levels = Levels(1.0, noise, rms((x - x.mean((-2, -1), keepdim=True))[..., ::3, ::3]) or 1)
    whole, structure, part = operator.space.sides, operator.structure, None
    if max(whole) > PREVIEW_SIDE and not (operator.direct and structure.observed is not None):
        side = max(_WINDOW, 4 * structure.reach) // structure.period * structure.period
        corner = middle(whole, sides := [min(side, length) for length in whole], structure.period)
        if (part := operator.patch(sides, corner)) is not None:
            operator, x = part, x[..., *region(sides, corner)]
    if operator.direct:
        inferred = operator.at_noise(max(levels.relative_noise(operator), MODEL_ERROR)).null_part(x)
    else:  # with no closed form, fade from measured to inferred around the same strength
        damping = max((noise / levels.contrast) ** 2, least_damping(operator))
        inferred = x - operator.inverse(operator.forward(x), damping, _EFFORT)
    return Split(x - inferred, inferred, part is None)


def _measurements(y: Tensor, operator: Operator, white: float) -> str | None:
    """They are shown only where they look like something."""
    if y.is_complex() and operator.measured_shape == operator.shape:
        sizes = y[0].abs()
        planes = reduced((sizes / (1e-4 * sizes.max().item() or 1)).log1p().numpy())
        return picture_url(planes, 0, planes.max())
    return None if operator.as_picture(y) is None else picture_url(reduced(y[0].numpy()), 0, white)


def _error_bars(bars: np.ndarray) -> dict[str, Any]:
    from matplotlib import colormaps

    def coloured(shares: np.ndarray) -> str:
        return picture_url(np.moveaxis(colormaps["inferno"](shares)[..., :3], -1, 0))

    sample = bars.ravel()[:: bars.size // 10**6 * 6 + 1]  # a stride that meets every colour of a mosaic
    preview = reduced(bars).mean(0)
    top = float(np.quantile(preview, 0.995))
    return {
        "picture": coloured(preview / (top or 1)),
        "scale": coloured(np.linspace(0, 1, 128)[None]),
        "top": top,
        "median": float(np.median(sample)),
    }


def _psf(psf: np.ndarray) -> str:
    """Seen from above, and on a root scale, which shows its faint parts."""
    flat = np.sqrt(psf.reshape(-1, *psf.shape[-2:]).max(0, keepdims=True).clip(0))
    return picture_url(flat, 0, flat.max())


def restoration_page(name: str, y: Data, operator: Operator, result: Result) -> str:
    """A self-contained HTML page on what was measured and what was inferred.

    Parameters
    ----------
    name
        The picture's, for the title.
    y, operator, result
        One picture's measurements, its instrument, and what `restore` made of them.
    """
    operator = result.operator or operator
    x, y = operator.space.batch(result.image)[0].detach().cpu(), operator.measurements(y)[0].detach().cpu()
    parts, preview = split(x, operator, result.noise), reduced(x[0].numpy())
    black, white = min(float(np.quantile(preview, 0.02)), 0.0), float(preview.max())
    white = 1.0 if 0.4 < white < 1.3 else white
    inferred = reduced(parts.inferred[0].real.numpy())
    reach = float(np.quantile(np.abs(inferred), 0.995)) or float(np.abs(inferred).max()) or 1.0
    bars = result.error_bars
    return render(
        "restoration.html",
        name=name,
        shape=operator.shape,
        instrument=brief_settings(operator),
        result=result,
        picture=picture_url(preview, black, white),
        measurements=_measurements(y, operator, white),
        measured=picture_url(reduced(parts.measured[0].numpy()), black, white),
        inferred=picture_url(inferred, -reach, reach),
        reach=reach,
        inferred_rms=rms(parts.inferred),
        window=None if parts.whole else tuple(parts.inferred.shape[-2:]),
        weak=not operator.direct or operator.threshold > 0,
        psf=None if result.psf is None or result.psf.size == 1 else _psf(result.psf),
        is_complex=x.is_complex(),
        bars=None if bars is None else _error_bars(torch.as_tensor(bars).numpy(force=True)),
    )
