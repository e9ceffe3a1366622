"""CSGM, PULSE and ILO: solvers that search among the pictures that a trained generator can make."""

import math
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from gsnr.errors import InputError
from gsnr.evaluation.rivals.generators import Layered
from gsnr.objective.problem import Problem

_WARM_UP = 0.1


def project_on_l1_ball(x: Tensor, radius: float) -> Tensor:
    """The nearest point with ‖·‖₁ ≤ radius, for each of a batch, by Duchi et al.'s sorting rule."""
    sizes = x.flatten(1).abs().sort(descending=True).values
    counts = torch.arange(1, sizes.shape[1] + 1, device=x.device)
    threshold = ((sizes.cumsum(1) - radius) / counts).amax(1).clamp_min(0)
    return x.sign() * (x.abs() - threshold.view(-1, *[1] * (x.ndim - 1))).clamp_min(0)


def _to_spheres(latents: Tensor, noises: dict[int, Tensor]) -> None:
    """Back to the radius at which a standard normal vector lies."""
    for vectors in (latents, *(noise.view(len(noise), -1) for noise in noises.values())):
        vectors.mul_(vectors.square().mean(-1, keepdim=True).rsqrt())


def _power(latents: Tensor) -> Tensor:
    return latents.square().mean(-1)


def _spread(latents: Tensor) -> Tensor:
    """The mean squared angle between the layers' latents, for each picture."""
    unit = functional.normalize(latents, dim=-1)
    angles = 2 * torch.atan2((unit - unit[:, None]).norm(dim=-1), (unit + unit[:, None]).norm(dim=-1))
    return angles.square().mean((0, 1))


@dataclass(frozen=True)
class Search:
    """`steps` of Adam at `rate`, in each of its stages. `weight` is that of its prior on the latents."""

    generator: Layered
    steps: int = 200
    seed: int = 0
    rate: float = 0.1
    weight: float = 1e-4

    def __len__(self) -> int:
        return self.steps

    def _draw(self, x: Tensor, seed: int) -> tuple[Tensor, dict[int, Tensor]]:
        random = torch.Generator().manual_seed(seed)
        z = torch.randn(1, len(x), self.generator.latent, generator=random).to(x.device)
        return z, self.generator.draw_noises(len(x), random, x.device)

    def _descend(
        self,
        problem: Problem,
        variables: dict[Tensor, float],
        render: Callable[[], Tensor],
        prior: Callable[[], Tensor],
        constrain: Callable[[], None] = lambda: None,
    ) -> Generator[Tensor, None, tuple[float, Tensor]]:
        """Yield each step's picture. Return the best fit and its picture, and leave the variables there.

        Each variable has its own scale, by which its steps are multiplied.
        """
        operator, leaves = problem.fidelity.operator, [variable.requires_grad_() for variable in variables]
        optimiser = torch.optim.Adam([{"params": [leaf]} for leaf in leaves])
        best: tuple[float, Tensor, list[Tensor]] | None = None
        for step in range(self.steps):
            with torch.enable_grad():
                x = render()
                if x[0].numel() != operator.space.size or x.shape[-2:] != operator.space.sides:
                    raise InputError(
                        f"the generator makes pictures of {tuple(x.shape[1:])}, but {operator.shape} are "
                        "measured; resize the pictures to suit it"
                    )
                x = operator.space.batch(x.reshape(-1, *operator.shape).to(problem.fidelity.y.real.dtype))[0]
                fit = 2 * problem.value(x).sum() / (operator.norm**2 * problem.fidelity.y[0].numel())
                slopes = torch.autograd.grad(fit + self.weight * prior().sum(), leaves, allow_unused=True)
            if best is None or fit.item() < best[0]:
                best = fit.item(), x.detach(), [leaf.detach().clone() for leaf in leaves]
            done = (step + 1) / (self.steps + 1)
            pace = min(done / _WARM_UP, 1) * (1 + math.cos(math.pi * done)) / 2
            for group, slope, scale in zip(optimiser.param_groups, slopes, variables.values(), strict=True):
                group["params"][0].grad, group["lr"] = slope, self.rate * pace * scale
            optimiser.step()
            with torch.no_grad():
                constrain()
            if step < self.steps - 1:
                yield x.detach()
        assert best is not None
        for leaf, value in zip(leaves, best[2], strict=True):
            leaf.requires_grad_(False).copy_(value)
        yield best[1]
        return best[:2]


@dataclass(frozen=True)
class CSGM(Search):
    """Minimise f(W(z)) + weight ‖z‖² over one latent, from several starts."""

    restarts: int = 2

    def __len__(self) -> int:
        return self.restarts * self.steps + (self.restarts > 1)

    def __call__(self, problem: Problem, x: Tensor) -> Iterator[Tensor]:
        results = []
        for restart in range(self.restarts):
            z, noises = self._draw(x, self.seed + restart)
            render = partial(self.generator, z, noises)
            results.append((yield from self._descend(problem, {z: 1}, render, partial(_power, z))))
        if self.restarts > 1:
            yield min(results, key=lambda result: result[0])[1]


@dataclass(frozen=True)
class PULSE(Search):
    """A latent for each layer and the noise maps, all on their spheres, with the latents close in angle."""

    def __call__(self, problem: Problem, x: Tensor) -> Iterator[Tensor]:
        yield from self._on_spheres(problem, x)

    def _on_spheres(
        self, problem: Problem, x: Tensor
    ) -> Generator[Tensor, None, tuple[Tensor, dict[int, Tensor]]]:
        z, noises = self._draw(x, self.seed)
        latents = z.repeat(len(self.generator.layers), 1, 1)
        _to_spheres(latents, noises)
        yield from self._descend(
            problem,
            dict.fromkeys([latents, *noises.values()], 1.0),
            partial(self.generator, latents, noises),
            partial(_spread, latents),
            partial(_to_spheres, latents, noises),
        )
        return latents, noises


@dataclass(frozen=True)
class ILO(PULSE):
    """PULSE, then the features after each of the first `depth` layers in turn, with the later layers' inputs.

    The features stay in an l1 ball about their start, whose radius is `radius` times their own l1 norm.
    """

    depth: int = 3
    radius: float = 0.5

    def __len__(self) -> int:
        return self.steps * (1 + min(self.depth, len(self.generator.layers) - 1))

    def __call__(self, problem: Problem, x: Tensor) -> Iterator[Tensor]:
        latents, noises = yield from self._on_spheres(problem, x)
        features = None
        for split in range(1, len(self) // self.steps):
            with torch.no_grad():
                centre = self.generator(latents, noises, features, slice(split - 1, split))
            features, size = centre.clone(), centre.abs().mean().item()

            def constrain(features: Tensor = features, centre: Tensor = centre, size: float = size) -> None:
                _to_spheres(latents, noises)
                features.copy_(
                    centre + project_on_l1_ball(features - centre, self.radius * size * centre[0].numel())
                )

            # A layer may work in place, so it gets a copy.
            def render(features: Tensor = features, split: int = split) -> Tensor:
                return self.generator(latents, noises, features.clone(), slice(split, None))

            variables = dict.fromkeys([latents, *noises.values()], 1.0) | {features: size}
            yield from self._descend(problem, variables, render, partial(_spread, latents), constrain)


SEARCHES: dict[str, type[Search]] = {"csgm": CSGM, "pulse": PULSE, "ilo": ILO}
