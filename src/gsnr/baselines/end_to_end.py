"""Rivals that map measurements to a picture in one pass of trained networks. Throughout, z = H⁺y."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gsnr.baselines.given import Given
from gsnr.denoisers.wrappers import on_any_picture
from gsnr.networks.rivals import Decomposition, Stages
from gsnr.problem import Problem
from gsnr.training.loop import Loss
from gsnr.training.losses import Source, picture_error

_NOISE_WEIGHT = 1e-6  # Deep Decomposition's, on the error of its estimate of the noise


def null_space_network(network: Any, given: Given) -> Tensor:
    """z + Pn U(z), which fits the data as z does whatever the weights."""
    z = given.pinv
    return z + given.operator.null_part(given.through(network, z) - z)


def decomposition(networks: Decomposition, given: Given, cascade: bool) -> Tensor:
    """r + Pn G(r if `cascade` else z), where r = z − Pr F(z) is the measured part with its noise removed."""
    z, null_part = given.pinv, given.operator.null_part
    noise = z - given.through(networks.measured, z)
    cleaned = z - noise + null_part(noise)
    source = cleaned if cascade else z
    return cleaned + null_part(given.through(networks.unseen, source) - source)


def unrolled_fista(stages: Stages, given: Given) -> Tensor:
    """A fixed number of FISTA steps from z, with a network for the prox."""
    problem = Problem(given.operator, given.y)
    prox: Any = on_any_picture(stages.network)
    x = ahead = given.pinv
    for step, strength, momentum in zip(stages.steps, stages.strengths, stages.momenta, strict=True):
        descended = ahead - step / problem.lipschitz * problem.grad(ahead)
        x, previous = prox(descended, strength + given.noise / given.operator.norm), x
        ahead = x + momentum * (x - previous)
    return x if given.noise else problem.fitted(x)


END_TO_END: dict[str, Callable[[Any, Given], Tensor]] = {
    "dnsn": null_space_network,
    "ddn-cascade": partial(decomposition, cascade=True),
    "ddn-independent": partial(decomposition, cascade=False),
    "unrolled": unrolled_fista,
}


def end_to_end_loss(name: str, network: Any, source: Source) -> Loss:
    def loss(generator: torch.Generator) -> Tensor:
        batch = source(generator)
        given = Given.of(batch.operator, batch.y, batch.noise)
        error = given.error(END_TO_END[name](network, given), batch.truth)
        if not isinstance(network, Decomposition):
            return picture_error(error, error.new_zeros(()))
        # H F(z) less the true noise is the measurement of the picture's error.
        missed = _NOISE_WEIGHT**0.5 * given.operator.forward(error)
        return picture_error(torch.cat([error.flatten(1), missed.flatten(1)], 1), error.new_zeros(()))

    return loss
