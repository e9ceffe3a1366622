"""The start for coils and trajectories, of which a Gaussian field would leave the ghosts and streaks."""

import itertools
from collections import deque
from functools import cached_property

from torch import Tensor

from gsnr.denoisers.classic import Wavelet
from gsnr.linalg.executor import Executor
from gsnr.objective.fidelity import Fidelity, Levels
from gsnr.objective.problem import Problem
from gsnr.operators.base import Scene
from gsnr.predictors.learned import Prediction
from gsnr.restoration.schedules import Schedule
from gsnr.solvers.pnp import FISTA

_SHRINK = Executor(margin=None, apart=True)(Wavelet(1.0, wavelet="db2", levels=3, decay=0.6))
_FIRST, _LEAST = 0.3, 0.004  # thresholds, over the contrast
_OF_NOISE = 0.2  # the last threshold, over the noise
_STEPS = {True: 24, False: 12}  # on a grid, and off it, where a step costs several times more


class _QuickFit(Fidelity):
    """HᴴH is quicker than H and then Hᴴ, and a start can bear its round-off."""

    @cached_property
    def pulled(self) -> Tensor:
        return self.operator.backward(self.y)

    def grad(self, x: Tensor) -> Tensor:
        return self.operator.normal(x) - self.pulled


def sparse_in_wavelets(scene: Scene, y: Tensor, levels: Levels) -> Prediction:
    """Compressed sensing by FISTA, with a falling threshold. All its steps cost one pass of the network."""
    operator, turns = scene.operator, itertools.count()

    def shrink(x: Tensor, threshold: float) -> Tensor:
        turn = next(turns)  # the wavelets' grid moves at each step, so that it leaves no blocks
        down, across = 5 * turn % 8, (3 * turn + turn // 8) % 8
        return _SHRINK(x.roll((down, across), (-2, -1)), threshold).roll((-down, -across), (-2, -1))

    last = max(_OF_NOISE * levels.relative_noise(operator), _LEAST) * levels.contrast
    steps = _STEPS[operator.structure.observed is not None]
    thresholds = Schedule(max(_FIRST * levels.contrast, last), last, steps, 1.0, 1.0).strengths
    fit = _QuickFit(operator, y)
    start = deque(FISTA(shrink, thresholds)(Problem(fit), fit.pulled / operator.norm**2), 1).pop()
    return Prediction(scene, levels, start, start, None, "sparse in wavelets")
