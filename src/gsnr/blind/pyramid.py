"""A kernel of any shape and size, from coarse to fine. Its window grows only as far as its light does."""

import math

import numpy as np
import scipy
import torch
from torch import Tensor
from torch.nn import functional

from gsnr.blind.edges import refined_kernel
from gsnr.graphs.grid import busiest
from gsnr.linalg.executor import region
from gsnr.linalg.resampling import warped

_LEAST_SIDE = 44  # of the coarsest picture
_LEVELS, _SIDE = 7, 288  # each √2 finer than the last; the most of one that is read
_FAINT, _STRAY = 0.03, 0.05  # of the peak; of the light
_COARSE, _FINE = np.geomspace(0.08, 0.03, 6).tolist(), np.geomspace(0.08, 0.006, 14).tolist()
_ROOM = 3  # pixels around a kernel's light, into which it may grow


def moments(kernel: Tensor) -> tuple[Tensor, Tensor]:
    """The centroid, from the kernel's centre, and the covariance."""
    at = torch.stack(torch.meshgrid([torch.arange(taps) - taps // 2 for taps in kernel.shape], indexing="ij"))
    at, weights = at.flatten(1).to(kernel), kernel.flatten() / kernel.sum()
    mean = at @ weights
    return mean, (at - mean[:, None]) * weights @ (at - mean[:, None]).T


def trimmed(kernel: Tensor, room: int = 0) -> Tensor:
    """Without its faint and stray parts, centred to a pixel, and with `room` around its light."""
    values = kernel.numpy()
    labels, count = scipy.ndimage.label(values > _FAINT * values.max(), np.ones((3, 3)))
    masses = scipy.ndimage.sum_labels(values, labels, range(count + 1)) * (np.arange(count + 1) > 0)
    kept = scipy.ndimage.binary_dilation((masses >= _STRAY * masses.sum())[labels], np.ones((3, 3)))
    kernel = kernel * torch.from_numpy(kept)
    centre = moments(kernel)[0].round().long() + torch.tensor(kernel.shape) // 2
    reach = ((kernel.nonzero() - centre).abs().amax(0) + room).tolist()
    before, after = centre.tolist(), (torch.tensor(kernel.shape) - 1 - centre).tolist()
    pads = [reach[axis] - ends[axis] for axis in (1, 0) for ends in (before, after)]
    return functional.pad(kernel, pads) / kernel.sum()


def _resized(plane: Tensor, factor: float) -> Tensor:
    return functional.interpolate(plane[None, None], scale_factor=factor, mode="bicubic", antialias=True)[
        0, 0
    ]


def free_kernel(plane: Tensor, clipped: Tensor, skipped: int = 0) -> Tensor:
    """That of a picture (h, w), whose `clipped` values do not count. The coarsest levels may be `skipped`."""
    count = min(max(math.floor(2 * math.log2(min(plane.shape) / _LEAST_SIDE)) + 1, 1), _LEVELS)
    kernel = torch.outer(*[torch.tensor([0.1, 0.8, 0.1])] * 2)
    for left in reversed(range(max(count - skipped, 1))):
        small, lost = (_resized(one, 2 ** (-left / 2)) if left else one for one in (plane, clipped.float()))
        kernel = trimmed(kernel, _ROOM)
        sides = [min(side, max(_SIDE, 6 * max(kernel.shape))) for side in small.shape]
        # The edge of a clipped highlight is sharper than the blur, and would draw the search to itself.
        where = region(sides, busiest(small, sides, avoided=lost))
        kernel = functional.pad(
            kernel, [min(min(sides) // 6 - kernel.shape[axis] // 2, 0) for axis in (1, 1, 0, 0)]
        )
        kernel = refined_kernel(
            small[where], lost[where] < 0.05, kernel / kernel.sum(), _COARSE if left else _FINE
        )
        kernel = warped(trimmed(kernel), 2**0.5, order=1) if left else trimmed(kernel)
    return kernel
