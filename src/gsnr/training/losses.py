"""What each kind of network learns. Pictures are (B, C, H, W), on a scale of about 0..1."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from gsnr.graphs.named import as_graph
from gsnr.measure import add_noise
from gsnr.operators.base import Operator
from gsnr.predictors.field import FieldMean, field_weight
from gsnr.training.loop import Loss

CONTRAST = 0.22  # the standard deviation of a typical photograph


@dataclass(frozen=True)
class Batch:
    """True pictures, and what an instrument measured of them."""

    truth: Tensor
    operator: Operator
    y: Tensor
    noise: float

    @classmethod
    def measured(cls, truth: Tensor, operator: Operator, noise: float, generator: torch.Generator) -> "Batch":
        truth = operator.pictures(truth)[0]
        return cls(truth, operator, add_noise(operator.forward(truth), operator, noise, generator), noise)


Source = Callable[[torch.Generator], Batch]


def picture_error(estimate: Tensor, truth: Tensor) -> Tensor:
    """The log of the mean RMS error: noisy and clean batches weigh alike, and flat patches do not dominate."""
    return ((estimate - truth).abs().square().flatten(1).mean(1) + 1e-7).sqrt().mean().log()


def predictor_loss(network: nn.Module, source: Source, graph: object, contrast: float = CONTRAST) -> Loss:
    """The network corrects the Gaussian-field mean."""

    def loss(generator: torch.Generator) -> Tensor:
        batch = source(generator)
        scene = batch.operator.scene()
        field = as_graph(graph, scene.operator.shape, scene.operator.border)
        mean = FieldMean(scene.operator, field, field_weight(field, batch.noise, contrast))(
            scene.extend(batch.y)
        )
        # Leave out the margin, but not so that a mosaic changes its phase.
        top, left = ((side.start or 0) % scene.operator.period for side in scene.frame)
        mean = scene.crop(mean.roll((top, left), (-2, -1))) if top or left else scene.crop(mean)
        estimate = network(mean, batch.noise / scene.operator.norm)
        height, width = batch.truth.shape[-2:]
        return picture_error(estimate[..., top:, left:], batch.truth[..., : height - top, : width - left])

    return loss
