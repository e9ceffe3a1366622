"""The page behind `gsnr restore --report`."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gsnr.linalg.cg import Effort
from gsnr.operators.base import Operator
from gsnr.operators.kspace import KSpace
from gsnr.report.page import PREVIEW_SIDE, picture_url, reduced, render
from gsnr.restorer import Result

_WINDOW = 512  # of a large picture; reducing its inferred part would average the fine detail away
_EFFORT = Effort(1e-3, 100)
_FAINTEST = 1e-3  # of ‖H‖: a direction weaker than this counts as inferred even without noise


class Split(NamedTuple):
    measured: Tensor
    inferred: Tensor
    whole: bool  # or only the middle of the picture


def split(x: Tensor, operator: Operator, noise: float) -> Split:
    """A picture (1, *shape) as the part that the instrument fixes and the part that was guessed."""
    contrast = (x - x.mean((-2, -1), keepdim=True))[..., ::3, ::3].abs().square().mean().sqrt().item()
    height, width = operator.shape[-2:]
    part = None
    if max(height, width) > PREVIEW_SIDE and not (operator.direct and operator.observed is not None):
        side = max(_WINDOW, 4 * (operator.reach or 0)) // operator.period * operator.period
        size = min(side, height), min(side, width)
        top, left = (
            (a - b) // 2 // operator.period * operator.period
            for a, b in zip((height, width), size, strict=True)
        )
        if (part := operator.patch(*size, top, left)) is not None:
            operator, x = part, x[..., top : top + size[0], left : left + size[1]]
    relative = max(noise / (contrast or 1), _FAINTEST * operator.norm)
    if operator.direct:
        inferred = operator.at_noise(relative).null_part(x)
    else:
        # With no closed form, fade from measured to inferred around the same strength.
        inferred = x - operator.inverse(operator.forward(x), relative**2, _EFFORT)
    return Split(x - inferred, inferred, part is None)


def _measurements(y: Tensor, operator: Operator, white: float) -> str | None:
    """They are shown only where they look like something."""
    if isinstance(operator, KSpace):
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


def restoration_page(name: str, y: Any, operator: Operator, result: Result) -> str:
    """For one picture's measurements `y` and its result."""
    x, y = operator.pictures(result.image)[0].detach().cpu(), operator.measurements(y)[0].detach().cpu()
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
        instrument={key: value for key, value in operator.settings().items() if isinstance(value, str | int)},
        result=result,
        picture=picture_url(preview, black, white),
        measurements=_measurements(y, operator, white),
        measured=picture_url(reduced(parts.measured[0].numpy()), black, white),
        inferred=picture_url(inferred, -reach, reach),
        reach=reach,
        inferred_rms=parts.inferred.abs().square().mean().sqrt().item(),
        window=None if parts.whole else tuple(parts.inferred.shape[-2:]),
        weak=not (operator.direct and operator.exact_null),
        is_complex=x.is_complex(),
        bars=None if bars is None else _error_bars(torch.as_tensor(bars).numpy(force=True)),
    )
