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
    diagonal, beside = [], [torch.zeros_like(energy)]
    for _ in range(steps):
        image = apply(vector) - beside[-1] * previous
        diagonal.append(inner(vector, image))
        image = image - diagonal[-1] * vector
        beside.append(inner(image, image).sqrt())
        if (beside[-1] <= 1e3 * torch.finfo(energy.dtype).eps * diagonal[-1].abs()).all():
            break
        vector, previous = image / beside[-1].clamp_min(tiny), vector
    centre, lower = (
        torch.stack(band, -1).reshape(len(start), -1).double().cpu() for band in (diagonal, beside)
    )
    nodes, vectors = torch.linalg.eigh(centre.diag_embed() + lower[:, 1:-1].diag_embed(-1))
    return nodes, vectors[:, 0].square() * energy.reshape(-1, 1).double().cpu()


def largest_eigenvalue(apply: LinearMap, start: Tensor, steps: int = 30) -> float:
    return spectral_measure(apply, start, steps)[0].max().item()
