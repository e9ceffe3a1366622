"""What each kind of network learns. Pictures are (B, C, H, W), on a scale of about 0..1."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from gsnr.denoisers.wrappers import OnAnyPicture
from gsnr.linalg.cg import QUICK
from gsnr.operators.base import Operator, Scene
from gsnr.predictors.field import FieldMean, field_graph, field_weight
from gsnr.predictors.learned import smoothed_noise
from gsnr.problem import Problem
from gsnr.simulation import add_noise
from gsnr.solvers import schedules
from gsnr.solvers.unrolled import Unrolled
from gsnr.training.loop import Loss

DENOISER_NOISE = (0.004, 0.3)  # what a solver asks of its denoiser, from its last step to its first
CONTRAST = 0.22  # the standard deviation of a typical photograph


@dataclass(frozen=True)
class Batch:
    """True pictures, and what an instrument measured of them. `contrast` is that of the whole pictures."""

    truth: Tensor
    operator: Operator
    y: Tensor
    noise: float
    contrast: float = CONTRAST

    @classmethod
    def measured(
        cls,
        truth: Tensor,
        operator: Operator,
        noise: float,
        generator: torch.Generator,
        contrast: float = CONTRAST,
    ) -> Batch:
        truth = operator.pictures(truth)[0]
        return cls(
            truth, operator, add_noise(operator.forward(truth), operator, noise, generator), noise, contrast
        )

    def on_scene(self) -> tuple[Scene, Tensor, Tensor]:
        """The scene, its measurements and their Gaussian-field mean, as a restoration would begin."""
        scene = self.operator.scene()
        y, graph = scene.extend(self.y), field_graph(scene.operator)
        return scene, y, FieldMean(scene.operator, graph, field_weight(graph, self.noise, self.contrast))(y)


Source = Callable[[torch.Generator], Batch]
Draw = Callable[[torch.Generator], Tensor]  # clean patches


def picture_error(estimate: Tensor, truth: Tensor) -> Tensor:
    """The log of the mean RMS error: all batches weigh alike, and flat patches do not dominate."""
    return ((estimate - truth).abs().square().flatten(1).mean(1) + 1e-7).sqrt().mean().log()


def predictor_loss(network: nn.Module, source: Source) -> Loss:
    """The network corrects the Gaussian-field mean."""

    def loss(generator: torch.Generator) -> Tensor:
        batch = source(generator)
        scene, _, mean = replace(batch, noise=smoothed_noise(batch.operator, batch.noise)).on_scene()
        # Leave out the margin, but not so that a mosaic changes its phase.
        top, left = ((side.start or 0) % scene.operator.period for side in scene.frame)
        mean = scene.crop(mean.roll((top, left), (-2, -1)))
        estimate = OnAnyPicture(network)(mean, batch.noise / scene.operator.norm)
        height, width = batch.truth.shape[-2:]
        return picture_error(estimate[..., top:, left:], batch.truth[..., : height - top, : width - left])

    return loss


def denoiser_loss(network: nn.Module, draw: Draw) -> Loss:
    """The network removes white Gaussian noise, at every level that a solver asks for."""
    low, high = DENOISER_NOISE

    def loss(generator: torch.Generator) -> Tensor:
        clean = draw(generator)
        sigma = (low * (high / low) ** torch.rand(len(clean), 1, 1, 1, generator=generator) ** 0.75).to(clean)
        noisy = clean + sigma * torch.randn(clean.shape, generator=generator).to(clean)
        error = (network(noisy, sigma) - clean).square().mean((1, 2, 3), keepdim=True)
        return (error + 0.02 * sigma**2).log().mean() / 2  # the floor keeps flat patches from dominating

    return loss


def solver_loss(network: nn.Module, source: Source, draw: Draw) -> Loss:
    """The network is the denoiser of the default solver, unrolled, and so learns to remove its artifacts.

    This is our reading of how the slides' AR operator is trained; its authors published no training code.
    A share of plain denoising keeps the network fit for the other solvers.
    """
    alone = denoiser_loss(network, draw)

    def loss(generator: torch.Generator) -> Tensor:
        batch = source(generator)
        scene, y, mean = batch.on_scene()
        schedule = schedules.learned(scene.operator, batch.noise, batch.contrast)
        problem = Problem(scene.operator, y, None, schedule.variance, QUICK)
        *_, x = Unrolled(network, schedule.strengths, schedule.pull)(problem, mean)
        x = x if batch.noise else problem.fitted(x)
        return picture_error(scene.crop(x), batch.truth) + 0.3 * alone(generator)

    return loss
