"""What a `Spectrum` shows: its curves against p, and pictures of its modes."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from gsnr.diagnostics import coverage as cover
from gsnr.diagnostics.predictability import explained_share, field_predictability, r_squared
from gsnr.linalg import chebyshev
from gsnr.modes.base import restricted_laplacian
from gsnr.modes.spectrum import Spectrum, by_mode, choose_count, conditional_variances

_POINTS = 48
_SHOWN = 48  # pixels of a mode, each way
_MIXTURE_TERMS = 60


def graph_curves(
    spectrum: Spectrum, noise: float, truth: Tensor | None, predictions: Tensor | None, seed: int
) -> dict[str, Any]:
    """JSON. `noise` is in the units of the field whose precision is the graph's Laplacian."""
    q = spectrum.nullity
    p = np.unique(
        np.r_[np.geomspace(1, q / 20 + 1, _POINTS // 4), np.linspace(1, q, _POINTS)].clip(1, q).astype(int)
    )
    field = field_predictability(spectrum, noise, seed=seed)
    variances = {"conditional": conditional_variances(spectrum), "marginal": field.variances}
    predictor = None
    if truth is not None and predictions is not None:
        variances["empirical"] = cover.empirical_variances(spectrum, truth)
        predictor = dict(zip(("r2", "r2_centred"), r_squared(spectrum, truth, predictions, p), strict=True))

    def between_points(explained: np.ndarray) -> np.ndarray:
        sums = [np.diff(spectrum.running_sum(part, p), prepend=0) for part in (explained, field.variances)]
        return sums[0] / sums[1].clip(1e-300)

    def choice(kind: str) -> dict[str, Any]:
        return choose_count(by_mode(spectrum, variances[kind]))._asdict()

    coverages = {kind: cover.coverage(spectrum, values, p) for kind, values in variances.items()}
    return {
        "backend": spectrum.modes.backend,
        "exact": spectrum.exact,
        "nullity": q,
        "p": p,
        "eigenvalue": [spectrum.eigenvalue(count) for count in p],
        "minimax_width": [spectrum.minimax_width(count) for count in p],
        "coverage": coverages | {"floor": [cover.coverage_floor(spectrum, count) for count in p]},
        "mean_coverage": {kind: np.trapezoid(np.r_[0, c], np.r_[0, p]) / q for kind, c in coverages.items()},
        "rho2": between_points(field.explained),
        "rho2_bound": between_points(field.explained_without_noise),
        "field_r2": explained_share(spectrum, field.explained, field.variances, p),
        "predictor": predictor,
        "algorithm_1": {kind: choice(kind) for kind in variances},
    }


def mode_pictures(spectrum: Spectrum, seed: int) -> dict[str, np.ndarray]:
    """By caption, the strongest part (C, h, w) of the smoothest modes and of some later ones."""
    operator, part, q, shown = spectrum.operator, spectrum.part, spectrum.nullity, {}
    if spectrum.exact:
        copies = operator.space.size // part.space.size  # each mode of one channel recurs in the others
        ranks = [*range(1, 4 * copies + 1, copies), *(round(share * q) for share in (0.01, 0.1, 0.5, 1))]
        for rank in sorted({min(max(rank, 1), q) for rank in ranks}):
            mode = spectrum.modes.synthesize(torch.zeros(q).index_fill_(0, torch.tensor(rank - 1), 1))
            shown[f"mode {rank:,}\nμ = {spectrum.eigenvalue(rank):.3g}"] = mode.sum(0) if copies > 1 else mode
    else:
        white = part.null_part(part.space.random(1, torch.Generator().manual_seed(seed), double=False))
        laplacian, bound = restricted_laplacian(part, spectrum.graph), spectrum.graph.bound
        for share in (0.01, 0.1, 0.5):
            series = chebyshev.step(bound, _MIXTURE_TERMS, spectrum.eigenvalue(max(round(share * q), 1)))
            shown[f"a mix of the smoothest {share:.0%}"] = chebyshev.evaluate(laplacian, bound, series, white)
    return {
        name: _strongest_part(_plane(mode.real.reshape(-1, *part.space.sides)))
        for name, mode in shown.items()
    }


def _plane(mode: Tensor) -> Tensor:
    """Of a volume, the section along z and x in which it is strongest."""
    return mode[:, :, mode.square().sum((0, 1, 3)).argmax()] if mode.ndim == 4 else mode


def _strongest_part(mode: Tensor) -> np.ndarray:
    peak = np.unravel_index(int(mode.abs().sum(0).argmax()), mode.shape[1:])
    top, left = (
        max(min(int(at) - _SHOWN // 2, side - _SHOWN), 0)
        for at, side in zip(peak, mode.shape[1:], strict=True)
    )
    return mode[:, top : top + _SHOWN, left : left + _SHOWN].numpy().copy()
