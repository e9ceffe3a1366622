"""Fills holes that are wider than a denoiser can see across."""

import torch
from torch import Tensor
from torch.nn import functional

_TRUSTED, _REACH = 4, 16  # depths in pixels, between which a restoration gives way to the membrane
_TOLERANCE, _MAX_STEPS = 1e-4, 40
_DAMPING = 0.8  # of Jacobi's method, which smooths best on a square grid


def fill_holes(restored: Tensor, known: Tensor) -> Tensor:
    """The `restored` picture (..., H, W), with a membrane deep inside the large holes of `known`.

    Far from any measurement a solver leaves its start as it was, and that is an average of distant parts of
    the picture. A membrane depends on the hole's own rim alone, and never leaves the rim's range of values.
    `known` is true at measured pixels, and broadcasts to the picture. Those pixels are returned untouched,
    and with no large hole the result is `restored` itself.
    """
    known = known.to(restored.device) != 0
    if known.ndim > 2:
        known = known.expand(restored.shape)
        return torch.stack([fill_holes(*pair) for pair in zip(restored, known, strict=True)])
    deep = ~_dilated(known, _REACH // 2)
    if not deep.any() or not known.any():
        return restored
    if restored.is_complex():
        return torch.complex(fill_holes(restored.real, known), fill_holes(restored.imag, known))
    # Small holes and the narrow arms of large ones are well restored, so they hold the membrane too.
    hole = _dilated(deep, _REACH // 2)
    rows, columns = (_span(hole.any(axis)) for axis in (1, 0))
    hole, part = hole[rows, columns], restored[..., rows, columns]
    weight, reached = torch.zeros_like(hole, dtype=part.dtype), _dilated(~hole, _TRUSTED)
    for _ in range(_REACH - _TRUSTED):
        weight += ~reached / (_REACH - _TRUSTED)
        reached = _dilated(reached, 1)
    planes = part.reshape(-1, *hole.shape)
    membrane = torch.stack([_membrane(plane, hole) for plane in planes])
    # Near the rim the restoration continues edges, but where the rim is plain it has nothing to add.
    low, high = -_local_maximum(-membrane), _local_maximum(membrane)
    fill = torch.lerp(planes.clamp(low, high), membrane, weight)
    filled = restored.clone()
    filled[..., rows, columns] = torch.where(hole, fill, planes).reshape(part.shape)
    return filled


def _dilated(mask: Tensor, radius: int) -> Tensor:
    for axis in (0, 1):
        for _ in range(radius):
            inner, grown = mask.shape[axis] - 1, mask.clone()
            grown.narrow(axis, 1, inner).logical_or_(mask.narrow(axis, 0, inner))
            grown.narrow(axis, 0, inner).logical_or_(mask.narrow(axis, 1, inner))
            mask = grown
    return mask


def _local_maximum(planes: Tensor) -> Tensor:
    radius = _REACH // 2
    planes = functional.max_pool2d(planes, (2 * radius + 1, 1), 1, (radius, 0))
    return functional.max_pool2d(planes, (1, 2 * radius + 1), 1, (0, radius))


def _span(marked: Tensor) -> slice:
    """From the pixel before the first mark to the one after the last."""
    at = marked.nonzero()
    return slice(max(int(at[0]) - 1, 0), int(at[-1]) + 2)


def _membrane(plane: Tensor, hole: Tensor) -> Tensor:
    """Solve Laplace's equation in the hole, by conjugate gradients with a multigrid preconditioner."""
    level = plane[~hole].mean()
    x = torch.where(hole, 0, plane - level)
    scale = x.abs().max().clamp_min(torch.finfo(x.dtype).tiny)
    x, free = x / scale, hole.to(x.dtype)
    residual = -free * _laplacian(x)
    direction = _v_cycle(residual, free)
    size = first = (residual * direction).sum()
    for _ in range(_MAX_STEPS):
        if size <= _TOLERANCE**2 * first:
            break
        image = free * _laplacian(direction)
        step = size / (direction * image).sum()
        x, residual = x + step * direction, residual - step * image
        preconditioned = _v_cycle(residual, free)
        earlier, size = size, (residual * preconditioned).sum()
        direction = preconditioned + size / earlier * direction
    return x * scale + level


def _laplacian(x: Tensor) -> Tensor:
    """With a free border, so that a hole at the edge of the picture is held by its inner rim alone."""
    padded = functional.pad(x[None], (1, 1, 1, 1), "replicate")[0]
    return 4 * x - padded[:-2, 1:-1] - padded[2:, 1:-1] - padded[1:-1, :-2] - padded[1:-1, 2:]


def _v_cycle(residual: Tensor, free: Tensor) -> Tensor:
    """An approximate inverse of the Laplacian on the `free` pixels, which is symmetric and positive."""
    step = _DAMPING / 4 * free
    x = step * residual
    coarse_free = -functional.max_pool2d(-free[None], 2, ceil_mode=True)[0]
    if coarse_free.any():
        left = free * (residual - _laplacian(x))
        sums = functional.avg_pool2d(left[None], 2, ceil_mode=True, divisor_override=1)[0]
        coarse = _v_cycle(sums, coarse_free).repeat_interleave(2, 0).repeat_interleave(2, 1)
        x = x + coarse[: x.shape[0], : x.shape[1]]
    return x + step * (residual - _laplacian(x))
