"""How well a kernel explains a picture's spectrum: a smooth, falling one times the kernel's, plus noise.

That sees a kernel's width and angle, and the rings of a disc, in a few milliseconds. It cannot see its phase.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from gsnr.graphs.grid import Grid, busiest
from gsnr.linalg.executor import region
from gsnr.linalg.kernels import power

# The usual value and the spread of each of: the scene's level, its slope, its own softness, four terms of its
# grain's direction, and the noise. They are those of the training photographs.
_USUAL = torch.tensor([0, 1, 0.07, 0, 0, 0, 0, 0])
_SPREAD = torch.tensor([1e3, 0.2, 0.04, 0.3, 0.3, 0.3, 0.3, 1e3])
_SCATTER, _ALIKE = 0.3, 4  # of a bin's logarithm about that; the bins that scatter together
LEAST_SIDE, _SIDE, _BINS, _STEPS = 66, 258, 64, 6
_SHARPEST = 2e-6  # of a kernel's power; the window leaks this much into its zeros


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
        self._weights = (radius > 0.035) / (1 + (radius / 0.15) ** 2)
        self._measured = (measured + 1e-20).log() + 0.6 / self._pool**2
        harmonics = [wave(order * angle) for order in (2, 4) for wave in (torch.cos, torch.sin)]
        self._design = torch.stack([torch.ones_like(radius), -symbol.log(), -symbol, *harmonics], 1)
        self._noise = measured[radius > 0.4].quantile(0.3).clamp_min(1e-20).item()

    def _binned(self, planes: Tensor) -> Tensor:
        return functional.avg_pool2d(planes, self._pool).flatten(1)

    def powers(self, kernel: Tensor, warps: Sequence[tuple[float, float]] = ((1.0, 0.0),)) -> Tensor:
        """Each bin's power of `kernel`, widened by each factor and turned anticlockwise by each angle."""
        size = max(256, 4 * max(kernel.shape))
        whole = power(kernel.float(), size, size)
        whole = functional.pad(whole[None, None], (0, 1, 0, 1), "circular")
        scale, angle = torch.tensor(warps, dtype=torch.float32).T
        cos, sin = scale * angle.deg2rad().cos(), scale * angle.deg2rad().sin()
        at = self._frequencies.flatten(0, 1) @ torch.stack([cos, sin, -sin, cos], 1).view(-1, 2, 2)
        sampled = functional.grid_sample(whole, (2 * (at % 1) - 1)[None], align_corners=True)
        return self._binned(sampled.view(len(warps), -1, self._side))

    def costs(self, powers: Tensor, any_scene: bool = False) -> Tensor:
        """For each kernel's `powers`, the misfit in nats with the best photograph, or `any_scene`."""
        usual, firmness = _USUAL, _SPREAD**-2
        if any_scene:
            firmness = firmness / torch.tensor([1, 25, 400, 1, 1, 1, 1, 1])
        design, kernel, weights = (
            self._design,
            (powers + _SHARPEST).log(),
            self._weights / _SCATTER**2 / _ALIKE,
        )
        fit = usual.repeat(len(powers), 1)
        clear = weights * (self._measured > math.log(3 * self._noise)) * powers + 1e-9
        fit[:, 0] = ((self._measured - kernel - design @ usual[:-1]) * clear).sum(1) / clear.sum(1)
        fit[:, -1] = math.log(self._noise)
        for _ in range(_STEPS):
            signal = kernel + fit[:, :-1] @ design.T
            errors, share = (
                self._measured - torch.logaddexp(signal, fit[:, -1:]),
                (signal - fit[:, -1:]).sigmoid(),
            )
            slopes = torch.cat([share[..., None] * design, 1 - share[..., None]], 2)
            weighted = (slopes * (weights / (1 + errors**2 / (4 * _SCATTER**2)))[..., None]).mT
            pull = (weighted @ errors[..., None])[..., 0] - firmness * (fit - usual)
            fit = fit + torch.linalg.solve(weighted @ slopes + firmness.diag(), pull).clamp(-1.5, 1.5)
        errors = self._measured - torch.logaddexp(kernel + fit[:, :-1] @ design.T, fit[:, -1:])
        misfit = 2 * _SCATTER**2 * (errors**2 / (4 * _SCATTER**2)).log1p() @ weights
        return misfit + (fit - usual) ** 2 @ firmness / 2
