"""Lanczos quadrature: where in a symmetric map's spectrum a vector's energy lies."""

import torch
from torch import Tensor

from gsnr.linalg.arrays import LinearMap, inner


def spectral_measure(apply: LinearMap, start: Tensor, steps: int) -> tuple[Tensor, Tensor]:
    """Nodes and weights (B, k) in float64 with Σ weights f(nodes) ≈ ⟨start, f(A) start⟩, for each in a batch.

    The extreme nodes approach A's extreme eigenvalues from the inside.
    """
    energy = inner(start, start)
    tiny = torch.finfo(energy.dtype).tiny
    vector, previous = start / energy.sqrt().clamp_min(tiny), torch.zeros_like(start)
    # The bands are made first: small tensors kept among large ones would stop those being reused.
    diagonal, beside = (energy.new_zeros(steps + 1, *energy.shape) for _ in range(2))
    for step in range(steps):
        image = apply(vector).addcmul(beside[step], previous, value=-1)
        diagonal[step] = inner(vector, image).detach()
        image = image.addcmul(diagonal[step], vector, value=-1)
        beside[step + 1] = inner(image, image).sqrt().detach()
        if (beside[step + 1] <= 1e3 * torch.finfo(energy.dtype).eps * diagonal[step].abs()).all():
            break
        vector, previous = image / beside[step + 1].clamp_min(tiny), vector
    centre, lower = (band[: step + 1].flatten(1).T.double().cpu() for band in (diagonal, beside))
    nodes, vectors = torch.linalg.eigh(centre.diag_embed() + lower[:, 1:].diag_embed(-1))
    return nodes, vectors[:, 0].square() * energy.reshape(-1, 1).double().cpu()


def largest_eigenvalue(apply: LinearMap, start: Tensor, steps: int = 30) -> float:
    return spectral_measure(apply, start, steps)[0].max().item()
