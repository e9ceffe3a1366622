"""What each kind of network learns. Pictures are (B, C, H, W), on a scale of about 0..1."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn

from gsnr.models.model import Model
from gsnr.objective.fidelity import CONTRAST, Levels
from gsnr.operators.base import Operator
from gsnr.restoration.reconstructor import Reconstructor
from gsnr.restoration.settings import Settings
from gsnr.restoration.simulation import add_noise
from gsnr.training.loop import Loss

DENOISER_NOISE = (0.004, 0.3)  # what a solver asks of its denoiser, from its last step to its first


@dataclass(frozen=True)
class Batch:
    """True pictures, and what an instrument measured of them. The contrast is that of the whole pictures."""

    truth: Tensor
    operator: Operator
    y: Tensor
    levels: Levels

    @classmethod
    def measured(
        cls,
        truth: Tensor,
        operator: Operator,
        noise: float,
        generator: torch.Generator,
        contrast: float = CONTRAST,
    ) -> Batch:
        truth = operator.space.batch(truth)[0]
        y = add_noise(operator.forward(truth), operator, noise, generator)
        return cls(truth, operator, y, Levels(1.0, noise, contrast))


Source = Callable[[torch.Generator], Batch]
Draw = Callable[[torch.Generator], Tensor]  # clean patches


def picture_error(estimate: Tensor, truth: Tensor) -> Tensor:
    """The log of the mean RMS error: all batches weigh alike, and flat patches do not dominate."""
    return ((estimate - truth).abs().square().flatten(1).mean(1) + 1e-7).sqrt().mean().log()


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


def predictor_loss(model: Model, source: Source) -> Loss:
    """The error of the prediction that a restoration with this model starts from."""

    def loss(generator: torch.Generator) -> Tensor:
        batch = source(generator)
        setup = Reconstructor(batch.operator, Settings(model=model, solver="none")).prepare(
            batch.y, batch.levels
        )
        return picture_error(setup.scene.crop(setup.start), batch.truth)

    return loss


def solver_loss(model: Model, source: Source, draw: Draw) -> Loss:
    """The error of the restoration with this model as its denoiser, which so learns to remove its artifacts.

    This is our reading of how the slides' AR operator is trained; its authors published no training code.
    A share of plain denoising keeps the network fit for the other solvers.
    """
    alone = denoiser_loss(cast(nn.Module, model.network), draw)

    def loss(generator: torch.Generator) -> Tensor:
        batch = source(generator)
        reconstructor = Reconstructor(batch.operator, Settings(model=model))
        setup = reconstructor.prepare(batch.y, batch.levels)
        return picture_error(setup.scene.crop(reconstructor.solve(setup).x), batch.truth) + 0.3 * alone(
            generator
        )

    return loss
