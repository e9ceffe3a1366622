"""How well a kernel explains a picture's spectrum: a smooth, falling one times the kernel's, plus noise.

That sees a kernel's width and angle, and the rings of a disc, in a few milliseconds. It cannot see its phase.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from gsnr.graphs.grid import Grid, busiest
from gsnr.linalg.executor import region
from gsnr.linalg.kernels import power

_ORDERS = range(2, 18, 2)  # of the harmonics in the direction
LEAST_SIDE, _SIDE, _BINS, _STEPS = 66, 258, 64, 6
_SHARPEST = 2e-6  # of a kernel's power; the window leaks this much into its zeros


class Scenes(NamedTuple):
    """What is assumed of the logarithm of a scene's spectrum."""

    spreads: list[float]  # of its level, slope, own softness and further terms, about `_USUAL`
    scatter: float  # of a bin about that
    alike: float  # the bins that scatter together
    trusted: float  # the frequency above which bins count less


_USUAL = torch.tensor([0, 1, 0.07])
PHOTOGRAPHS = Scenes([1e3, 0.2, 0.04, *[0.3] * 4], 0.3, 4, 0.15)  # as the training photographs are
# It can follow any smooth fall, so only the zeros of a kernel's spectrum are left to tell.
ANY_SCENE = Scenes(
    [1e3, 1, 2, *[0.35 / order**0.5 for order in _ORDERS for _ in range(2)], *[0.12] * 8, 0.2, 2], 0.5, 2, 1e3
)


class Periodogram:
    """That of the busiest part of a `plane` (h, w), in bins fine enough for a kernel of this `reach`."""

    def __init__(self, plane: Tensor, clipped: Tensor, reach: int = 0) -> None:
        side = min(*plane.shape, max(_SIDE, 12 * reach + 2)) - 2
        self._pool = max(side // max(_BINS, 4 * reach), 3)
        self._side = side = side // (2 * self._pool) * 2 * self._pool
        where = region([side + 2] * 2, busiest(plane, [side + 2] * 2, avoided=clipped))
        x, clipped = plane[where], clipped[where][1:-1, 1:-1]
        # Flattened first, so that the loud low frequencies do not leak into the quiet ones.
        flat = Grid()(x[None])[0, 1:-1, 1:-1]
        line = (torch.minimum(at := torch.arange(side) + 0.5, side - at) * 4 / side).clamp_max(1)
        window = torch.outer(*[(line * math.pi / 2).sin().square()] * 2)
        if clipped.any():  # clipping leaves kinks, which no blur would have let through
            near = functional.max_pool2d(clipped[None].float(), 11, 1, 5)
            for _ in range(2):
                near = functional.avg_pool2d(near, 5, 1, 2, count_include_pad=False)
            window = window * (1.001 - near[0])
        spectrum = torch.fft.fft2(flat * window).abs().square() / window.square().sum()
        down, across = torch.meshgrid([torch.fft.fftfreq(side)] * 2, indexing="ij")
        self._frequencies = torch.stack([across, down], -1)[: side // 2]
        flattening = (4 - 2 * (2 * math.pi * down).cos() - 2 * (2 * math.pi * across).cos()).clamp_min(1e-4)
        down, across, symbol, measured = self._binned(
            torch.stack([down, across, flattening, spectrum / flattening**2])[:, : side // 2]
        )
        radius, angle = torch.hypot(down, across), torch.atan2(down, across)
        self._radius, self._measured = radius, (measured + 1e-20).log() + 0.6 / self._pool**2
        grain = [wave(order * angle) for order in _ORDERS for wave in (torch.cos, torch.sin)]
        scale = (radius / 0.15).log()
        bends = [*(scale * one for one in grain[:8]), scale**2, (2 * math.pi * radius) ** 2]
        self._design = torch.stack([torch.ones_like(radius), -symbol.log(), -symbol, *grain, *bends], 1)
        self._noise = measured[radius > 0.4].quantile(0.3).clamp_min(1e-20).item()

    def _binned(self, planes: Tensor) -> Tensor:
        return functional.avg_pool2d(planes, self._pool).flatten(1)

    def powers(self, kernel: Tensor, warps: Sequence[Sequence[float]] = ((1.0, 0.0),)) -> Tensor:
        """Each bin's power of `kernel`, widened by each factor and turned anticlockwise by each angle."""
        size = max(256, 4 * max(kernel.shape))
        whole = power(kernel.float(), size, size)
        whole = functional.pad(whole[None, None], (0, 1, 0, 1), "circular")
        scale, angle = torch.tensor(warps, dtype=torch.float32).T
        cos, sin = scale * angle.deg2rad().cos(), scale * angle.deg2rad().sin()
        at = self._frequencies.flatten(0, 1) @ torch.stack([cos, sin, -sin, cos], 1).view(-1, 2, 2)
        sampled = functional.grid_sample(whole, (2 * (at % 1) - 1)[None], align_corners=True)
        return self._binned(sampled.view(len(warps), -1, self._side))

    def changes(self, kernel: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
        """Each bin's power of `kernel`, and its slopes along the `directions` (n, h, w)."""
        frequencies = self._frequencies[:, 0, 1], self._frequencies[0, :, 0]
        down, across = (
            torch.outer(-2j * math.pi * at, torch.arange(taps)).exp()
            for at, taps in zip(frequencies, kernel.shape, strict=True)
        )
        whole = down @ kernel.to(down) @ across.T
        slopes = [
            self._binned((down @ few @ across.T * whole.conj()).real) for few in directions.to(down).split(16)
        ]
        return self._binned(whole.abs().square()[None])[0], 2 * torch.cat(slopes)

    def costs(self, powers: Tensor, scenes: Scenes = PHOTOGRAPHS) -> Tensor:
        """For each kernel's `powers`, the misfit in nats with the best of the `scenes`."""
        return self._fitted(powers, scenes, powers.new_zeros(*powers.shape, 0), torch.zeros(0))[0]

    def step(self, powers: Tensor, slopes: Tensor, at: Tensor, scenes: Scenes) -> Tensor:
        """A Gauss-Newton step from a kernel's parameters `at`, each of which is likely within ±1."""
        return self._fitted(powers[None], scenes, (slopes / (powers + _SHARPEST)).T[None], at)[1][0]

    def _fitted(self, powers: Tensor, scenes: Scenes, changes: Tensor, at: Tensor) -> tuple[Tensor, Tensor]:
        """The costs, and the best parameters if each power's logarithm `changes` as those leave `at`."""
        terms, count = len(scenes.spreads), len(powers)
        firmness = torch.tensor([*scenes.spreads, *[1] * len(at), 1e3]) ** -2  # the last is the noise
        usual = functional.pad(_USUAL, (0, len(firmness) - len(_USUAL)))
        design = torch.cat([self._design[:, :terms].expand(count, -1, -1), changes], 2)
        weights = (self._radius > 0.035) / (1 + (self._radius / scenes.trusted) ** 2) / scenes.alike
        kernel, fit, wide = (powers + _SHARPEST).log(), usual.repeat(count, 1), 4 * scenes.scatter**2
        clear = weights * (self._measured > math.log(3 * self._noise)) * powers + 1e-9
        fit[:, 0] = ((self._measured - kernel - design @ usual[:-1]) * clear).sum(1) / clear.sum(1)
        fit[:, -1] = math.log(self._noise)
        kernel, fit[:, terms:-1] = kernel - changes @ at, at
        for left in reversed(range(_STEPS + 1)):
            signal = kernel + (design @ fit[:, :-1, None])[..., 0]
            errors = self._measured - torch.logaddexp(signal, fit[:, -1:])
            if left:
                share = (signal - fit[:, -1:]).sigmoid()[..., None]
                slopes = torch.cat([share * design, 1 - share], 2)
                weighted = (slopes * (4 * weights / (wide + errors**2))[..., None]).mT
                pull = (weighted @ errors[..., None])[..., 0] - firmness * (fit - usual)
                fit = fit + torch.linalg.solve(weighted @ slopes + firmness.diag(), pull).clamp(-1.5, 1.5)
        costs = 2 * (errors**2 / wide).log1p() @ weights + (fit - usual) ** 2 @ firmness / 2
        return costs, fit[:, terms:-1]
