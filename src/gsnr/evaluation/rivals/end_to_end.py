"""Rivals that map measurements to a picture in one pass of trained networks. Throughout, z = H⁺y."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

from gsnr.linalg.executor import Executor
from gsnr.linalg.krylov import EXACT, QUICK
from gsnr.networks.rivals import Decomposition, Stages
from gsnr.objective.fidelity import CONTRAST, Fidelity, Levels
from gsnr.operators.base import Operator, Scene
from gsnr.sensors.sensor import Sensor
from gsnr.training.loop import Loss
from gsnr.training.losses import Source, picture_error

_NOISE_WEIGHT = 1e-6  # Deep Decomposition's, on the error of its estimate of the noise


@dataclass(frozen=True, eq=False)
class RivalInput(Fidelity):
    """The data fit for pictures in 0..1, on their `scene`."""

    scene: Scene = field(kw_only=True)

    @classmethod
    def of(cls, operator: Operator, y: Tensor, noise: float) -> RivalInput:
        scene = rival_scene(operator, noise)
        return cls(scene.operator, scene.extend(y), Sensor(noise=noise), scene=scene)

    @cached_property
    def z(self) -> Tensor:
        return self.pinv(CONTRAST, QUICK if self.operator.ill_conditioned else EXACT)

    def through(self, network: Any, x: Tensor, strength: Any = 0.0) -> Tensor:
        return Executor(network.period)(network)(x, strength + self.noise / self.operator.norm)

    def error(self, x: Tensor, truth: Tensor) -> Tensor:
        """x − truth on the frame, and zero on the margin, where the truth is unknown."""
        error = x.new_zeros(x.shape)
        error[..., *self.scene.frame] = self.scene.crop(x) - truth
        return error


def rival_scene(operator: Operator, noise: float) -> Scene:
    return Levels(1.0, noise).scene(operator.scene())


def null_space_network(network: Any, given: RivalInput) -> Tensor:
    """z + Pn U(z), which fits the data as z does whatever the weights."""
    z = given.z
    return z + given.operator.null_part(given.through(network, z) - z)


def decomposition(networks: Decomposition, given: RivalInput, cascade: bool) -> Tensor:
    """r + Pn G(r if `cascade` else z), where r = z − Pr F(z) is the measured part with its noise removed."""
    z, null_part = given.z, given.operator.null_part
    noise = z - given.through(networks.measured, z)
    cleaned = z - noise + null_part(noise)
    source = cleaned if cascade else z
    return cleaned + null_part(given.through(networks.unseen, source) - source)


def unrolled_fista(stages: Stages, given: RivalInput) -> Tensor:
    """A fixed number of FISTA steps from z, with a network for the prox."""
    x = ahead = given.z
    for step, strength, momentum in zip(stages.steps, stages.strengths, stages.momenta, strict=True):
        descended = ahead - step / given.operator.norm**2 * given.grad(ahead)
        x, previous = given.through(stages.network, descended, strength), x
        ahead = x + momentum * (x - previous)
    return given.consistent(x)


END_TO_END: dict[str, Callable[[Any, RivalInput], Tensor]] = {
    "dnsn": null_space_network,
    "ddn-cascade": partial(decomposition, cascade=True),
    "ddn-independent": partial(decomposition, cascade=False),
    "unrolled": unrolled_fista,
}


def end_to_end_loss(name: str, network: Any, source: Source) -> Loss:
    def loss(generator: torch.Generator) -> Tensor:
        batch = source(generator)
        given = RivalInput.of(batch.operator, batch.y, batch.levels.noise)
        error = given.error(END_TO_END[name](network, given), batch.truth)
        if not isinstance(network, Decomposition):
            return picture_error(error, error.new_zeros(()))
        # H F(z) less the true noise is the measurement of the picture's error.
        missed = _NOISE_WEIGHT**0.5 * given.operator.forward(error)
        return picture_error(torch.cat([error.flatten(1), missed.flatten(1)], 1), error.new_zeros(()))

    return loss
