"""The default solver on batches in which each picture has its own instrument and noise.

gsnr's operators serve one instrument at a time and ask the host when to stop iterating, which leaves a GPU
idle. These forms of them do neither. `tests/recipes` holds that they give what `gsnr.restore` gives.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.fft import fft2, ifft2, irfft2, rfft2
from torch.nn import functional

from gsnr.graphs.grid import Colour, Plate
from gsnr.networks.compact import CompactNet

Map = Callable[[Tensor], Tensor]
_COLOUR = 0.1  # the colour graph's weight on brightness


@dataclass(frozen=True)
class Problem:
    """`noise` and `contrast` are (B, 1, 1, 1). `prox` takes a picture and the damping."""

    start: Tensor
    prox: Callable[[Tensor, Tensor], Tensor]
    noise: Tensor
    contrast: Tensor
    ill_conditioned: bool = False

    def levels(self) -> tuple[Tensor, Tensor, Tensor]:
        """The first and the last σ, and the data fit's variance."""
        relative = (self.noise / self.contrast).clamp_min(0.01 if self.ill_conditioned else 0.001)
        last = (relative**2 + (0.1 * relative if self.ill_conditioned else 0.01)).sqrt()
        return (
            (2 * last).clamp_min(0.5) * self.contrast,
            last * self.contrast,
            (relative * self.contrast) ** 2,
        )


def unrolled(network: CompactNet, problem: Problem, steps: int, jitter: Tensor | None = None) -> Tensor:
    """ADMM's result. `jitter` (3, B, 1, 1, 1) multiplies the three levels."""
    levels = torch.stack(problem.levels())
    first, last, variance = levels if jitter is None else levels * jitter
    x, u, memory, fall = (
        problem.start,
        torch.zeros_like(problem.start),
        None,
        (last / first) ** (1 / (steps - 1)),
    )
    for step in range(steps):
        sigma = first * fall**step
        noisy = problem.prox(x - u, variance / (2 * sigma**2)) + u
        x, memory = network.recall(noisy, sigma, noisy - x if step else None, memory)
        u = (noisy - x) * fall
    if problem.ill_conditioned:
        return x
    return torch.where(problem.noise > 0, x, problem.prox(x, torch.full_like(variance, 1e-9)))


def _cg(
    apply: Map, residual: Tensor, steps: int, tolerance: float, precondition: Map = lambda x: x
) -> Tensor:
    def inner(a: Tensor, b: Tensor) -> Tensor:
        return (a * b).sum((1, 2, 3), keepdim=True)

    x, direction = torch.zeros_like(residual), precondition(residual)
    energy = inner(residual, direction)
    goal = energy * tolerance**2
    for _ in range(steps):
        image, active = apply(direction), energy > goal
        step = torch.where(active, energy / inner(direction, image), 0)
        x, residual = x.addcmul(step, direction), residual.addcmul(step, image, value=-1)
        smoothed = precondition(residual)
        energy, before = inner(residual, smoothed), energy
        direction = smoothed.addcmul(torch.where(active, energy / before, 0), direction)
    return x


def _field_weight(channels: int, noise: Tensor, contrast: Tensor) -> Tensor:
    return (noise / contrast / (0.2 if channels == 3 else 0.055 * Plate().bound ** 0.5)) ** 2


def _field_variance(like: Tensor) -> Tensor:
    """At each frequency of `fft2`."""
    wave = 2 - 2 * (2 * torch.pi * torch.arange(like.shape[-1], device=like.device) / like.shape[-1]).cos()
    grid = wave[:, None] + wave
    return 1 / (grid**2 + 0.3 * grid + 3e-4)


def _by_colour_axes(estimate: Callable[[Tensor, Tensor], Tensor], y: Tensor, weight: Tensor) -> Tensor:
    """The field's mean, from its `estimate` for one weight: brightness has a smaller one than colour."""
    if y.shape[1] == 1:
        return estimate(y, weight)
    brightness = y.mean(1, keepdim=True)
    weights = torch.cat([_COLOUR * weight, weight.expand(-1, 3, 1, 1)], 1)
    both = estimate(torch.cat([brightness, y - brightness], 1), weights)
    return both[:, :1] + both[:, 1:]


def projected(y: Tensor, project: Map, rough: Tensor, noise: Tensor, contrast: Tensor) -> Problem:
    """For an H with orthonormal rows: `project` is HᵀH, `y` is Hᵀy, and `rough` is a first guess."""
    graph = Colour(_COLOUR) if y.shape[1] == 3 else Plate()
    weight = _field_weight(y.shape[1], noise, contrast).clamp_min(1e-4)
    kept = 1 / (1 + weight * graph.bound / 4)
    start = rough + _cg(
        lambda x: project(x).addcmul(weight, graph(x)),
        y - project(rough) - weight * graph(rough),
        30,
        0.01,
        lambda x: x.addcmul(kept, project(x), value=-1),
    )
    return Problem(start, lambda v, damping: v + (y - project(v)) / (1 + damping), noise, contrast)


def masked(y: Tensor, known: Tensor, noise: Tensor, contrast: Tensor) -> Problem:
    """For values that are `known` or not, as ones and zeros."""
    rough = y.sum((2, 3), keepdim=True) / known.sum((2, 3), keepdim=True)
    for cell in (16, 4, 2):
        sums, counts = (
            functional.interpolate(functional.avg_pool2d(part, cell), scale_factor=cell, mode="bilinear")
            for part in (y, known)
        )
        rough = (sums + 0.1 / cell * rough) / (counts + 0.1 / cell)
    return projected(y, known.mul, rough.lerp(y, known), noise, contrast)


def blurred(y: Tensor, transfer: Tensor, margin: Tensor, noise: Tensor, contrast: Tensor) -> Problem:
    """For a blur of which a rim `margin` wide is not observed. `transfer` is the kernel's `rfft2`."""
    side, power = y.shape[-1], transfer.abs().square()
    steps = torch.arange(side, device=y.device)
    nearest = steps.maximum(margin).minimum(side - 1 - margin)
    hidden = ((nearest != steps) | (nearest != steps).mT).float()

    def completed(misfit: Tensor, gains: Tensor, count: int, tolerance: float) -> Tensor:
        """With the values on the rim that pull on nothing."""

        def pull(values: Tensor) -> Tensor:
            return hidden * irfft2(rfft2(values) * gains)

        return misfit - _cg(pull, pull(misfit), count, tolerance)

    def estimate(planes: Tensor, weight: Tensor) -> Tensor:
        variance, mean = _field_variance(y)[:, : power.shape[-1]], planes.mean((2, 3), keepdim=True)
        gains = 1 / (power * variance + weight)
        return mean + irfft2(
            rfft2(completed(planes - mean, gains, 30, 0.001)) * gains * variance * transfer.conj()
        )

    def prox(v: Tensor, damping: Tensor) -> Tensor:
        gains, seen = 1 / (power + damping), irfft2(rfft2(v) * transfer)
        with torch.no_grad():  # the gradient takes the rim for observed, which is cheap and nearly right
            whole = seen + completed((y - seen) * (1 - hidden), gains, 12, 0.03)
        return v + irfft2(rfft2(whole - seen) * (gains * transfer.conj()))

    extended = y.gather(3, nearest.expand_as(y)).gather(2, nearest.mT.expand_as(y))
    weight = _field_weight(y.shape[1], noise, contrast).clamp_min(1e-4)
    return Problem(_by_colour_axes(estimate, extended, weight), prox, noise, contrast, True)


def sampled(y: Tensor, transfer: Tensor, lattice: Tensor, noise: Tensor, contrast: Tensor) -> Problem:
    """For a periodic filter whose output `y` is kept on a `lattice` through the origin, and else zero."""

    def inverse(misfit: Tensor, variance: Tensor | float, damping: Tensor) -> Tensor:
        rows = rfft2(lattice * irfft2(transfer.abs().square() * variance)).real.clamp_min(1e-5)
        return irfft2(rfft2(misfit * lattice) * (transfer.conj() * variance / (rows + damping)))

    def estimate(planes: Tensor, weight: Tensor) -> Tensor:
        mean = planes.sum((2, 3), keepdim=True) / lattice.sum((2, 3), keepdim=True)
        return mean + inverse(planes - mean, _field_variance(y)[:, : transfer.shape[-1]], weight)

    def prox(v: Tensor, damping: Tensor) -> Tensor:
        return v + inverse(y - irfft2(rfft2(v) * transfer), 1.0, damping)

    return Problem(
        _by_colour_axes(estimate, y, _field_weight(y.shape[1], noise, contrast)), prox, noise, contrast
    )


def as_planes(x: Tensor) -> Tensor:
    return torch.cat([x.real, x.imag])


def scanned(y: Tensor, gains: Tensor, real: bool, noise: Tensor, contrast: Tensor) -> Problem:
    """For k-space `y`, weighted by `gains`. Complex pictures are their real, then their imaginary planes."""

    def back(spectrum: Tensor) -> Tensor:
        x = ifft2(spectrum, norm="ortho")
        return x.real if real else as_planes(x)

    def prox(v: Tensor, damping: Tensor) -> Tensor:
        spectrum = fft2(v if real else torch.complex(*v.chunk(2)), norm="ortho")
        return v + back((y - gains * spectrum) * (gains / (gains**2 + damping[: len(y)])))

    start = back(y * gains / (gains**2 + _field_weight(1, noise, contrast) / _field_variance(y) + 1e-9))
    return Problem(start, prox, *(level.repeat(2 - real, 1, 1, 1) for level in (noise, contrast)))
