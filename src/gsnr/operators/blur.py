"""The two instruments that convolve: blur and down-sampling."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

from gsnr.errors import InputError
from gsnr.linalg import kernels
from gsnr.linalg.arrays import Data
from gsnr.operators.base import Operator, check_operator
from gsnr.operators.convolution import Convolution
from gsnr.space import Shape, Space


class Blur(Convolution):
    """Convolution with a point-spread function.

    Parameters
    ----------
    shape
        That of a picture, or its `Space`.
    psf
        A 2-D array. It is scaled to sum 1, and centred as `scipy.ndimage.convolve` centres it.
    border
        "mirror", "periodic" or "unknown": the scene goes on beyond the frame, so restoring assumes nothing
        about it, and simulating mirrors the picture.
    threshold
        Directions whose gain is below this share of ‖H‖ count as unseen. `restore` sets it from the noise,
        and elsewhere it is 0.05.
    """

    family = "blur"

    def __init__(
        self, shape: Shape, psf: Data, border: str = "unknown", threshold: float | None = None
    ) -> None:
        kernel, (height, width) = kernels.normalised(psf, "PSF"), Space.real_planes(shape).sides
        if kernel.shape[0] > height or kernel.shape[1] > width:
            raise InputError(
                f"the PSF ({kernel.shape[0]}x{kernel.shape[1]}) is larger than the picture "
                f"({height}x{width}); crop it to its support"
            )
        if threshold is not None and not 0 <= threshold < 1:
            raise InputError(f"the threshold is a fraction of ‖H‖ from 0 up to 1, not {threshold}")
        super().__init__(shape, kernel, 1, border, threshold)

    def patch(self, sides: Sequence[int], corner: Sequence[int] = (0, 0)) -> Blur:
        return Blur(self.space.resized(sides), self.kernel, "unknown", self._given_threshold)

    def settings(self) -> dict[str, Any]:
        return {"kind": "blur", "psf": self.kernel.tolist()}


def Blurred(sampler: Operator, psf: Data, border: str = "unknown") -> Operator:
    """Blur ahead of another instrument: `sampler @ Blur(sampler.space, psf, border)`.

    Parameters
    ----------
    sampler
        Such as a Downsample, a Bayer or a Mask.
    psf, border
        As for `Blur`.
    """
    check_operator(sampler)
    return sampler @ Blur(sampler.space, psf, border)


class Downsample(Convolution):
    """Filter, then keep one pixel in each block.

    Parameters
    ----------
    shape
        That of a picture, or its `Space`.
    scale
        The side of a block, which must divide the picture's.
    kernel
        "bicubic" or "box", which assume a mirrored border; or an array, with which the scene goes on beyond
        the frame. One whose sides have the parity of `scale` is centred on the block.
    """

    family = "downsample"

    def __init__(self, shape: Shape, scale: int, kernel: str | Data = "bicubic") -> None:
        if not isinstance(scale, Real) or not float(scale).is_integer() or scale < 2:
            raise InputError(f"the scale must be a whole number of at least 2, not {scale}")
        scale, (height, width) = int(scale), Space.real_planes(shape).sides
        if height % scale or width % scale:
            raise InputError(
                f"{height}x{width} pixels cannot be divided by the scale {scale}; "
                f"crop the picture to {height // scale * scale}x{width // scale * scale}"
            )
        self._name: str | None = kernel if isinstance(kernel, str) else None
        taps = kernels.named_kernel(self._name, scale) if self._name else kernels.normalised(kernel, "kernel")
        super().__init__(shape, taps, scale, "mirror" if self._name else "unknown")

    def patch(self, sides: Sequence[int], corner: Sequence[int] = (0, 0)) -> Downsample:
        return Downsample(self.space.resized(sides), self.scale, self._name or self.kernel)

    def settings(self) -> dict[str, Any]:
        return {"kind": "downsample", "scale": self.scale, "kernel": self._name or self.kernel.tolist()}
