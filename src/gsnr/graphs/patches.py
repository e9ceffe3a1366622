"""The picture's own graph, which joins each patch to the most similar ones nearby.

With G the Gram matrix of such a group, G (G + s² I)⁻¹ smooths the group. The mean of these smoothers over all
groups is I minus the graph's Laplacian.
"""

import math

import torch
from torch import Tensor

SIDE, _STRIDE, _NEIGHBOURS, _REACH = 6, 4, 32, 16
_CELL = 4  # reference patches along each side of a square whose members search one window together
_AT_ONCE = 48  # groups; their patches stay in the cache


def _patches(x: Tensor) -> Tensor:
    """Every patch of (C, H, W), one in each row."""
    windows = x.permute(1, 2, 0).contiguous().unfold(0, SIDE, 1).unfold(1, SIDE, 1)
    return windows.permute(0, 1, 3, 4, 2).flatten(2).flatten(0, 1)


def _summed(patches: Tensor, like: Tensor) -> Tensor:
    """The adjoint of `_patches`."""
    rows, columns = (side - SIDE + 1 for side in like.shape[1:])
    patches = patches.view(rows, columns, SIDE, SIDE, -1)
    total = patches.new_zeros(*like.shape[1:], patches.shape[-1])
    for down in range(SIDE):
        for across in range(SIDE):
            total[down : down + rows, across : across + columns] += patches[:, :, down, across]
    return total.permute(2, 0, 1)


def _along(count: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """For `count` positions along an axis: each cell's references, and the candidates in its window."""
    cells = math.ceil((math.ceil((count - 1) / _STRIDE) + 1) / _CELL)
    references = (
        (torch.arange(cells * _CELL, device=device) * _STRIDE).clamp_max(count - 1).view(cells, _CELL)
    )
    width = min(2 * _REACH + (_CELL - 1) * _STRIDE + 1, count)
    return references, (references[:, :1] - _REACH).clamp(0, count - width) + torch.arange(
        width, device=device
    )


def _groups(x: Tensor) -> Tensor:
    """Rows of `_patches(x)`: each reference patch and those nearest to it."""
    patches, columns = _patches(x - x.mean()), x.shape[2] - SIDE + 1
    down, across = (_along(side - SIDE + 1, x.device) for side in x.shape[1:])
    energy, groups = patches.square().sum(1) / 2, []
    for band in zip(*down, strict=True):  # a row of cells at a time, to stay in the cache
        own, near = (
            (rows[:, None] * columns + at[:, None]).flatten(1) for rows, at in zip(band, across, strict=True)
        )
        candidates = patches.index_select(0, near.flatten()).view(*near.shape, -1)
        distance = torch.baddbmm(energy[near][:, None], patches[own], candidates.mT, alpha=-1)
        # On plain ground all are as near as the reference itself, which has to be covered.
        distance.masked_fill_(own[..., None] == near[:, None], -math.inf)
        nearest = distance.topk(min(_NEIGHBOURS, near.shape[1]), largest=False, sorted=False).indices
        groups.append(near.gather(1, nearest.flatten(1)).view(-1, nearest.shape[2]))
    return torch.cat(groups)


def _members(patches: Tensor, groups: Tensor) -> Tensor:
    """Each group's patches, less their common level."""
    members = patches.index_select(0, groups.flatten()).view(*groups.shape, -1)
    return members.sub_(members.mean((1, 2), keepdim=True))


def _laplacians(members: Tensor, strength: float) -> Tensor:
    """I − G (G + s² I)⁻¹ for each group."""
    identity = torch.eye(members.shape[1]).to(members)
    return torch.baddbmm(identity, members, members.mT, alpha=1 / (members.shape[2] * strength**2)).inverse()


class PatchSmoother:
    """I − L, for the graph of a picture `x` (C, H, W) in which differences under `strength` are noise."""

    def __init__(self, x: Tensor, strength: float) -> None:
        groups, patches = _groups(x), _patches(x)
        parts = groups.split(_AT_ONCE if x.is_cpu else len(groups))
        self._parts = [(part, _laplacians(_members(patches, part), strength)) for part in parts]
        uses = groups.flatten().bincount(minlength=len(patches)).to(x)
        self._cover = _summed(uses[:, None].expand(-1, SIDE**2), x)

    def __call__(self, x: Tensor) -> Tensor:
        total = torch.zeros_like(patches := _patches(x))
        for groups, laplacians in self._parts:
            total.index_add_(0, groups.flatten(), (laplacians @ _members(patches, groups)).flatten(0, 1))
        return x - _summed(total, x) / self._cover
