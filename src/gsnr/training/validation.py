"""What held-out pictures say of a trained model: its errors and its weight."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gsnr.diagnostics.scores import psnr
from gsnr.errors import InputError
from gsnr.linalg.arrays import sizes_in_words
from gsnr.linalg.executor import middle, region
from gsnr.models.model import Model
from gsnr.modes.blocks import shared_blocks
from gsnr.modes.select import null_modes
from gsnr.operators.base import Operator
from gsnr.restoration.restorer import Restorer
from gsnr.restoration.simulation import simulate
from gsnr.restoration.terms import term_graph
from gsnr.training.examples import fitting

_SIDE = 192
_BANDS = 12
_TUNING_PICTURES = 8
_WORTH_A_SOLVER = 0.02  # dB over the prediction alone
# For a short refinement, and for the full solver.
_TRUSTS = {True: (1.0, 4.0, 64.0), False: (0.0, 0.05, 0.15, 0.5, 2.0)}


@dataclass(frozen=True)
class Crops:
    """Measured crops of pictures, all of one size."""

    operator: Operator
    truths: list[Tensor]
    measurements: list[Tensor]

    @classmethod
    def of(
        cls, pictures: Sequence[Tensor], operator: Operator, noise: tuple[float, float], side: int = _SIDE
    ) -> Crops:
        typical = torch.tensor([picture.shape[1:] for picture in pictures]).median(0).values.tolist()
        part = fitting(operator, typical, max(side, 6 * operator.structure.reach))
        truths = []
        for picture in pictures:
            corner = middle(picture.shape[1:], part.space.sides)
            if min(corner) >= 0 and (crop := picture[..., *region(part.space.sides, corner)]).any():
                truths.append(crop.reshape(part.shape))
        if len(truths) < min(len(pictures), 2):
            raise InputError(
                f"validation needs pictures of at least {sizes_in_words(part.space.sides)}; add larger ones"
            )
        levels = np.random.default_rng(0).permutation(np.linspace(*noise, len(truths)))
        return cls(part, truths, [simulate(x, part, levels[seed], seed) for seed, x in enumerate(truths)])

    @property
    def peak(self) -> float:
        return max(x.abs().max().item() for x in self.truths)

    def score(self, count: int | None = None, **options: Any) -> float:
        """The mean PSNR on the first `count` pictures."""
        restorer = Restorer(self.operator, **options)
        pairs = list(zip(self.truths, self.measurements, strict=True))[:count]
        return float(np.mean([psnr(restorer(y).image, x, self.peak) for x, y in pairs]))


def _mode_errors(model: Model, held_out: Crops) -> dict[str, Any]:
    """The variance of the prediction's error over contrast², on average and in bands of graph frequency."""
    restorer = Restorer(held_out.operator, model=model, solver="none")
    errors = []
    for truth, y in zip(held_out.truths, held_out.measurements, strict=True):
        setup = restorer.prepare(y)
        error = torch.zeros_like(setup.start)
        setup.scene.crop(error).copy_(setup.scene.crop(setup.start) - truth / setup.levels.unit)
        errors.append(error / setup.levels.contrast)
    operator, error = setup.scene.operator, torch.cat(errors)
    graph = term_graph(operator, model.graph.get("a", 0.1))
    if not operator.nullity or shared_blocks(operator, graph) is None:
        return {"mean": max(error.abs().square().mean().item(), 1e-12), "eigenvalues": [], "variances": []}
    modes = null_modes(operator, graph, None)
    variances = modes.analyze(error).abs().square().mean(0).clamp_min(1e-12).numpy()
    # Bands widen with frequency, because the error changes fastest among the smoothest modes.
    edges = np.unique(
        (np.linspace(0, 1, _BANDS + 1)[1:-1] ** 2 * modes.count).astype(int).clip(1, modes.count - 1)
    )
    eigenvalues, variances_by_band = (
        [float(band.mean()) for band in np.split(values, edges)] for values in (modes.eigenvalues, variances)
    )
    return {"mean": float(variances.mean()), "eigenvalues": eigenvalues, "variances": variances_by_band}


def tuned(model: Model, held_out: Crops) -> Model:
    """The predictor with its errors, and with the solver, if any, and the term's weight that restore best."""
    errors = _mode_errors(model, held_out)
    candidates = [
        replace(model, validation={"errors": errors | {"trust": trust, "refine": refine}})
        for refine, trusts in _TRUSTS.items()
        for trust in trusts
    ]
    scores = [held_out.score(_TUNING_PICTURES, model=candidate) for candidate in candidates]
    best = candidates[np.argmax(scores)]
    alone = max(scores) - held_out.score(_TUNING_PICTURES, model=best, solver="none") < _WORTH_A_SOLVER
    if alone:  # a solver that is asked for anyway should be the short one, which stays near the prediction
        best = candidates[np.argmax(scores[: len(_TRUSTS[True])])]
    return replace(best, validation=best.validation | {"alone": alone})


def validated(model: Model, held_out: Crops) -> Model:
    """The model with all that `restore` reads of its validation, and its score beside the default's."""
    model = tuned(model, held_out) if model.kind == "predictor" else model
    scores = {"psnr": held_out.score(model=model), "default_psnr": held_out.score()}
    return replace(model, validation=model.validation | {"pictures": len(held_out.truths)} | scores)
