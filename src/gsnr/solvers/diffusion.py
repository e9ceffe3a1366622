"""Diffusion samplers guided by a Problem: the paper's Algorithms 3 to 5. Each starts from seeded noise."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from gsnr.errors import InputError
from gsnr.linalg.arrays import inner
from gsnr.objective.problem import Problem
from gsnr.solvers.priors import Canvas, DiffusionPrior

_PROBE = 0.05  # the RMS step by which MPGD measures its decoder's slope


def _uncertainty(alpha_bar: float) -> float:
    """The variance of a state's noise on the scale 0..1, which bounds that of the picture given the state."""
    return (1 - alpha_bar) / alpha_bar / 4


def _fresh_share(now: float, then: float) -> float:
    """How much of the next state's noise is new in an ancestral step."""
    return (1 - now / then) / (1 - now)


def _renoised(clean: Tensor, z: Tensor, now: float, then: float, share: float, fresh: Tensor) -> Tensor:
    """The state at ᾱ = `then`, from z at `now`. `share` of its noise is fresh, the rest is z's own."""
    own = (z - math.sqrt(now) * clean) / math.sqrt(1 - now)
    noise = math.sqrt(1 - share) * own + math.sqrt(share) * fresh
    return math.sqrt(then) * clean + math.sqrt(1 - then) * noise


@dataclass(frozen=True)
class Sampler:
    """What the samplers share.

    Parameters
    ----------
    prior
        The model, from `gsnr.solvers.pipelines.load_prior`.
    steps, seed
        How many noise levels it visits, and the seed of their noise.
    guidance
        Multiplies the pull of the Problem against the model's.
    last
        The last step denoises from about this standard deviation, on the scale 0..1. Zero draws a sample with
        all its invented detail; more returns the mean over that detail, which is closer to the truth.
    """

    prior: DiffusionPrior
    steps: int
    seed: int = 0
    guidance: float = 1.0
    last: float = 0.0

    def __len__(self) -> int:
        return self.steps

    def _begin(self, x: Tensor) -> tuple[Canvas, Callable[[], Tensor]]:
        if x.is_complex():
            raise InputError("a diffusion model knows real pictures only; declare them real, or choose dip")
        canvas, generator = Canvas(self.prior, tuple(x.shape)), torch.Generator().manual_seed(self.seed)
        return canvas, lambda: torch.randn(canvas.state_shape, generator=generator).to(x)


@dataclass(frozen=True)
class DPS(Sampler):
    """An ancestral step, then −ζ_t ∇_z f(x̂_0(z)) through the network.

    ζ_t reads f as a likelihood widened by the uncertainty of x̂_0, so it suits any operator and step count.
    """

    def __call__(self, problem: Problem, x: Tensor) -> Iterator[Tensor]:
        canvas, noise = self._begin(x)
        z = noise()
        for t, now, then in self.prior.levels(self.steps, self.last):
            with torch.enable_grad():
                clean = self.prior.clean(z.requires_grad_(), t, now)
                x = canvas.picture(clean)
                (slope,) = torch.autograd.grad(x, z, problem.grad(x.detach()))
            share, width = _fresh_share(now, then), problem.variance + _uncertainty(now) * problem.lipschitz
            # At 1 a step removes all of the misfit that it can reach, and beyond that it overshoots.
            zeta = min(self.guidance * share, 1) * (1 - now) * math.sqrt(then / now) / width
            z = _renoised(clean.detach(), z.detach(), now, then, share, noise()) - zeta * slope
            yield canvas.picture(z) if then == 1 else x.detach()


@dataclass(frozen=True)
class DiffPIR(Sampler):
    """x̂_0 ← prox_f(x̂_0), then on to the next level with a `fresh` share of new noise, the paper's ζ."""

    fresh: float = 1.0

    def __call__(self, problem: Problem, x: Tensor) -> Iterator[Tensor]:
        canvas, noise = self._begin(x)
        z = noise()
        for t, now, then in self.prior.levels(self.steps, self.last):
            clean = self.prior.clean(z, t, now)
            denoised = canvas.picture(clean)
            x = problem.prox(denoised, self.guidance * _uncertainty(now) / problem.variance).detach()
            z = _renoised(canvas.shifted(clean, x - denoised), z, now, then, self.fresh, noise())
            yield x


@dataclass(frozen=True)
class MPGD(Sampler):
    """ẑ_0 ← ẑ_0 − ζ_t ∇f(D(ẑ_0)), through the decoder alone, then on to the next level.

    A decoder's scale is unknown, so ζ_t comes from a line search on D's finite difference. `fresh` is the
    share of new noise, σ_t² / (1 − ᾱ); with much less than all of it, invented detail builds up.
    """

    fresh: float = 1.0

    def __call__(self, problem: Problem, x: Tensor) -> Iterator[Tensor]:
        canvas, noise = self._begin(x)
        z = noise()
        for t, now, then in self.prior.levels(self.steps, self.last):
            clean = self.prior.clean(z, t, now)
            change, x = self._descend(problem, canvas, clean, self.guidance * _uncertainty(now))
            z = _renoised(clean, z, now, then, self.fresh, noise()) + math.sqrt(then) * change
            yield canvas.picture(z) if then == 1 else x

    def _descend(
        self, problem: Problem, canvas: Canvas, clean: Tensor, uncertainty: float
    ) -> tuple[Tensor, Tensor]:
        """The change along the gradient that best serves f's prox, and nearly the picture that it gives."""
        with torch.enable_grad():
            leaf = clean.detach().requires_grad_()
            x = canvas.picture(leaf)
            pull = problem.grad(x.detach()).detach()
            (slope,) = torch.autograd.grad(x, leaf, pull)
        x, slope, tiny = x.detach(), slope.reshape(len(x), -1), torch.finfo(x.dtype).tiny
        probe = -_PROBE * slope / slope.square().mean(1, keepdim=True).sqrt().clamp_min(tiny)
        moved = canvas.picture(clean + probe.view_as(clean)) - x
        curvature = inner(moved, problem.hessian(moved) + moved * (problem.variance / uncertainty))
        length = (-inner(moved, pull) / curvature.clamp_min(tiny)).clamp_min(0)
        return (length.view(-1, 1) * probe).view_as(clean), x + length * moved
