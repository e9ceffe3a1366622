"""The page behind `gsnr restore --report`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gsnr.linalg.arrays import Data, rms
from gsnr.objective.fidelity import Levels
from gsnr.operators.base import Operator, brief_settings
from gsnr.report.evidence import is_kspace, is_picture, residual, split, unrestored, window
from gsnr.report.page import picture_url, render
from gsnr.report.views import TINTS, View, reduced, strongest
from gsnr.restoration.recording import Recording
from gsnr.restoration.result import Result
from gsnr.sensors.words import sensor_words
from gsnr.space import Space

_MOST_PSFS = 4
_ROUND_OFF = 1e-4  # of the picture; a smaller residual is not blown up to look like noise


def _planes(x: Tensor, dimensions: int) -> np.ndarray:
    """One picture, with a channel axis."""
    return x.numpy(force=True).reshape(-1, *x.shape[-dimensions:])


def _size(x: np.ndarray) -> str:
    return " × ".join(map(str, x.shape[1:]))


def _measurements(y: Tensor, operator: Operator, before: Tensor) -> dict[str, str] | None:
    """They are shown where they look like something, and the slider does not show them."""
    if operator.structure.rays:
        views = _planes(y, 2)
        return {"picture": picture_url(View.of(views, Space(views.shape))(views)), "kind": "sinogram"}
    if not is_kspace(y, operator):
        return None
    on_grid = y.shape[-2:] == before.shape[-2:]
    sizes = np.linalg.norm(_planes(y if on_grid else torch.fft.fft2(before), 2), axis=0, keepdims=True)
    planes = reduced(np.log1p((sizes if on_grid else np.fft.fftshift(sizes)) / (1e-4 * sizes.max() or 1)))
    return {"picture": picture_url(planes, 0, planes.max()), "kind": "k-space" if on_grid else "gridded"}


def _residual(x: Tensor, recording: Recording) -> dict[str, Any]:
    operator, (errors, relative) = recording.operator, residual(x, recording)
    as_it_is = is_picture(recording.y, operator) or operator.structure.rays
    planes = _planes(errors if as_it_is else unrestored(errors, operator)[0], operator.space.dimensions)
    view = View.of(planes, operator.space if len(planes) > 1 else replace(operator.space, colour=False))
    shares, reach = view.signed(planes, _ROUND_OFF * (1 if relative else rms(x)))
    return {
        "picture": picture_url(shares),
        "reach": reach,
        "relative": relative,
        "projected": not as_it_is,
        "trimmed": errors.shape != recording.y.shape,
    }


def _error_bars(bars: np.ndarray, view: View) -> dict[str, Any]:
    from matplotlib import colormaps

    def coloured(shares: np.ndarray) -> str:
        colours = colormaps["inferno"].with_extremes(bad="white")(shares)
        return picture_url(np.moveaxis(colours[..., :3], -1, 0))

    preview = strongest(view.planes(bars))[0]
    top = float(np.nanquantile(preview, 0.995))
    return {
        "picture": coloured(preview / (top or 1)),
        "scale": coloured(np.linspace(0, 1, 128)[None]),
        "top": top,
        "median": float(np.median(bars.ravel()[:: bars.size // 10**6 * 6 + 1])),  # it meets every colour
    }


def _psfs(psf: np.ndarray, space: Space) -> list[str]:
    """Each channel's, through its peak and on a root scale, which shows its faint parts."""
    urls = []
    for one in psf.reshape(-1, 1, *psf.shape[-space.dimensions :])[:_MOST_PSFS]:
        peak: Any = np.unravel_index(one.argmax(), one.shape)[1:3]
        view = replace(View.of(one, space), colour=False, cuts=peak, black=0, white=one.max(), root=True)
        urls.append(picture_url(view(one)))
    return urls


def restoration_page(
    name: str,
    y: Data,
    operator: Operator,
    result: Result,
    *,
    notes: Mapping[str, str] | None = None,
    develop: Callable[[np.ndarray], np.ndarray] = lambda x: x,
) -> str:
    """A self-contained HTML page: before and after, the residual, and what was measured or inferred.

    Parameters
    ----------
    name
        The picture's, for the title.
    y, operator, result
        One picture's measurements, its instrument, and what `restore` made of them.
    notes
        Further rows for the table of how it was restored. One named "sensor" replaces the page's own.
    develop
        Turns a picture with a channel axis, or a part of one, into what is shown, such as camera colours
        into sRGB.
    """
    operator = result.operator or operator
    space, structure = operator.space, operator.structure
    x, y = space.batch(result.image)[0].detach().cpu(), operator.measurements(y)[0].detach().cpu()

    def shown(picture: Tensor) -> np.ndarray:
        return develop(_planes(picture, space.dimensions))

    where, recording = window(operator), Recording(operator, y, result.sensor, Levels(1.0, 0.0))
    parts, after = split(x, operator, result.noise, where), shown(x)
    whole = view = near = View.of(after, space, result.sensor.srgb)
    overview, bars, corner = None, result.error_bars, [0, 0]
    bars = None if bars is None else space.batch(bars)[0].real.cpu()
    part = after if where is None else shown(x[..., *where])
    if where:
        near = replace(whole, cuts=View.of(part, space).cuts)
    if where and structure.repeats:  # so that the part has measurements of its own
        overview, after, view = picture_url(whole(after)), part, near
        x, recording, corner = x[..., *where], recording.part(where), [at.start for at in where]
        bars = None if bars is None else bars[..., *where]
    before, before_name = unrestored(recording.y, recording.operator)
    recorded = shown(before)
    # So much of a stack's light is spread over other slices that it would be black on the result's scale.
    earlier = replace(View.of(recorded, space), cuts=view.cuts, root=view.root) if space.is_volume else view
    measured, sizes = shown(parts.measured), x.abs() if x.is_complex() else x
    inferred, reach = near.signed(part - measured)
    return render(
        "restoration.html",
        name=name,
        shape=operator.shape,
        instrument=brief_settings(operator),
        result=result,
        notes={"sensor": sensor_words([result.sensor])} | result.choices | dict(notes or {}),
        view=view,
        sections=space.is_volume and np.add(view.cuts, corner[:2]).tolist(),
        tints=[] if view.colour or not 1 < len(after) <= len(TINTS) else list(TINTS)[: len(after)],
        after=picture_url(pixels := view(after)),
        aspect=pixels.shape[2] / pixels.shape[1],
        before=picture_url(earlier(recorded)),
        before_name=before_name,
        overview=overview,
        window=where and _size(part),
        measurements=_measurements(recording.y, recording.operator, before),
        residual=_residual(x, recording),
        measured=picture_url(near(measured)),
        inferred=picture_url(inferred),
        reach=reach,
        inferred_rms=rms(parts.inferred),
        weak=not operator.direct or operator.threshold > 0,
        psfs=[] if result.psf is None or result.psf.size == 1 else _psfs(result.psf, space),
        is_complex=x.is_complex(),
        bars=None if bars is None else _error_bars((shown(sizes + bars) - shown(sizes - bars)) / 2, view),
    )
