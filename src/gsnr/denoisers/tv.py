"""Total variation, on brightness and colour differences."""

import math
from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional

from gsnr.denoisers.opponent import from_opponent, to_opponent


def _divergence(down: Tensor, across: Tensor) -> Tensor:
    return functional.pad(down, (0, 0, 1, 1)).diff(dim=-2).add_(functional.pad(across, (1, 1)).diff(dim=-1))


@dataclass(frozen=True)
class TV:
    """The prox of λ Σ ‖∇x‖ with λ = `weight` σ, by Beck and Teboulle's fast dual projection.

    The norm at a pixel spans both directions and all channels, so edges line up across colours.
    A change of colour costs `colour` times as much as one of brightness.
    """

    weight: float = 0.7
    colour: float = 3.0
    steps: int = 8

    def __call__(self, x: Tensor, sigma: float) -> Tensor:
        return from_opponent(self._solve(*to_opponent(x, self.colour), self.weight * sigma)) if sigma else x

    def _solve(self, x: Tensor, costs: Tensor, weight: float) -> Tensor:
        # In units of the weight the dual field lies in an ellipsoid, whose axes are the costs.
        noisy = x / weight
        down, across = x.new_zeros(2, *x.shape)
        ahead_down, ahead_across, momentum = down, across, 1.0
        rate = costs / (8 * costs.max() ** 2)
        for _ in range(self.steps):
            clean = noisy.addcmul(costs, _divergence(ahead_down[..., :-1, :], ahead_across[..., :-1]))
            new_down = ahead_down.addcmul(rate, clean.diff(dim=-2, append=clean[..., -1:, :]))
            new_across = ahead_across.addcmul(rate, clean.diff(dim=-1, append=clean[..., -1:]))
            shrink = (
                new_down.square().addcmul_(new_across, new_across).sum(1, keepdim=True).clamp_min(1).rsqrt()
            )
            new_down, new_across = new_down * shrink, new_across * shrink
            following = (1 + math.sqrt(1 + 4 * momentum**2)) / 2
            reach = 1 + (momentum - 1) / following
            ahead_down, ahead_across = down.lerp(new_down, reach), across.lerp(new_across, reach)
            down, across, momentum = new_down, new_across, following
        return weight * noisy.addcmul(costs, _divergence(down[..., :-1, :], across[..., :-1]))
