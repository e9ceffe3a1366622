"""The two instruments that convolve: blur and down-sampling."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from gsnr.errors import InputError, TooLargeError, check_choice, check_scale, check_whole
from gsnr.linalg import kernels
from gsnr.linalg.arrays import Data, sizes_in_words
from gsnr.linalg.resampling import regridded
from gsnr.operators.base import Operator, check_operator
from gsnr.operators.convolution import Convolution
from gsnr.operators.rescale import Rescale
from gsnr.space import Shape, Space

_SMALL_KERNEL = 129  # taps a side that cost little, however small the picture


def _real_space(shape: Shape, kernel: str | Data) -> Space:
    """With a 3-D `kernel`, three sides are those of a volume."""
    if isinstance(shape, Sequence) and len(shape) == 3 == np.ndim(kernel):  # type: ignore[arg-type]
        return Space(tuple(shape), dimensions=3)
    space = Space.of(shape)
    return space if space.is_volume and not space.is_complex else Space.real_planes(space)


class Blur(Convolution):
    """Convolution with a point-spread function.

    Parameters
    ----------
    shape
        That of a picture, or its `Space`.
    psf
        A 2-D array, or for a volume a 3-D one with z first. It is scaled to sum 1, and centred as
        `scipy.ndimage.convolve` centres it. "auto" leaves it to `restore` to estimate.
    border
        "mirror", "periodic" or "unknown": the scene goes on beyond the frame, so restoring assumes nothing
        about it, and simulating mirrors the picture.
    threshold
        Directions whose gain is below this share of ‖H‖ count as unseen. `restore` sets it from the noise,
        and elsewhere it is 0.05.
    """

    def __init__(
        self, shape: Shape, psf: Data | str, border: str = "unknown", threshold: float | None = None
    ) -> None:
        space = _real_space(shape, psf)
        if isinstance(psf, str):
            check_choice("psf", psf, ("auto",))
            self.blind, psf = True, np.ones((1, 1))
        kernel = kernels.normalised(psf, "PSF", space.dimensions)
        # A stack is often thinner than its PSF, and each of its slices may light all the others.
        most = [(2 * side + 1 if space.is_volume else side) for side in space.sides]
        if any(taps > limit for taps, limit in zip(kernel.shape, most, strict=True)):
            larger = "over twice as large as" if space.is_volume else "larger than"
            raise InputError(
                f"the PSF ({sizes_in_words(kernel.shape)}) is {larger} "
                f"the picture ({sizes_in_words(space.sides)}); crop it to its support"
            )
        if threshold is not None and not 0 <= threshold < 1:
            raise InputError(f"the threshold is a fraction of ‖H‖ from 0 up to 1, not {threshold}")
        super().__init__(space, kernel, 1, border, threshold)

    @property
    def psf(self) -> Tensor:
        return self.kernel

    def with_psf(self, psf: Tensor | None) -> Blur | None:
        return None if psf is None else Blur(self.space, psf, self.edge, self._given_threshold)

    def patch(self, sides: Sequence[int], corner: Sequence[int] = (0, 0)) -> Blur:
        return Blur(self.space.resized(sides), self.kernel, "unknown", self._given_threshold)

    def regridded(self, space: Space) -> Blur:
        psf = "auto" if self.blind else regridded(self.kernel, self.space.sides, space.sides)
        return Blur(space, psf, self.edge, self._given_threshold)

    def settings(self) -> dict[str, Any]:
        return {"kind": "blur", "psf": self.kernel.tolist()}


def Blurred(sampler: Operator, psf: Data | str, border: str = "unknown") -> Operator:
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
        The side of a block, above 1 and at most 64. In a volume a block is a cube. A whole number must divide
        the picture's sides. With any other, the measurements have those sides over the scale, rounded, and
        span the same frame, as with Pillow's `resize`.
    kernel
        "bicubic" or "box", which assume a mirrored border; or an array, with which the scene goes on beyond
        the frame. One whose sides have the parity of `scale` is centred on the block. "auto" leaves it to
        `restore` to estimate how much blurrier than bicubic it is.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        """A subclass's constructor takes arguments of its own, which `__new__` must not read."""
        super().__init_subclass__(**options)
        if "__new__" not in vars(cls):
            cls.__new__ = staticmethod(lambda own, *_, **__: object.__new__(own))  # type: ignore[assignment,method-assign]

    def __new__(cls, shape: Shape, scale: float, kernel: str | Data = "bicubic") -> Any:
        check_scale("the scale", scale)
        if float(scale).is_integer():
            return super().__new__(cls)
        # Between whole scales no one kernel serves every measurement, so it is no convolution.
        space = _real_space(shape, kernel)
        if not isinstance(kernel, str):
            return Rescale(space, float(scale), None, cls) @ Blur(space, kernel)
        check_choice("kernel", kernel, (*kernels.NAMED_KERNELS, "auto"))
        return Rescale(space, float(scale), kernel, cls)

    def __getnewargs__(self) -> tuple[Space, int]:
        return self.space, self.scale

    def __init__(self, shape: Shape, scale: float, kernel: str | Data = "bicubic") -> None:
        check_whole("a subclass's scale", scale, 2)
        scale, space = int(scale), _real_space(shape, kernel)
        if any(side % scale for side in space.sides):
            raise InputError(
                f"{sizes_in_words(space.sides)} pixels cannot be divided by the scale {scale}; "
                f"crop the picture to {sizes_in_words(side // scale * scale for side in space.sides)}"
            )
        if isinstance(kernel, str) and kernel == "auto":
            self.blind, kernel = True, "bicubic"
        self._name: str | None = kernel if isinstance(kernel, str) else None
        if self._name:
            taps = kernels.named_kernel(self._name, scale, space.dimensions)
        else:
            taps = kernels.normalised(kernel, "kernel", space.dimensions)
            most = [max(2 * side + 1, _SMALL_KERNEL, 4 * scale) for side in space.sides]
            if np.greater(taps.shape, most).any():
                raise TooLargeError(
                    f"the kernel ({sizes_in_words(taps.shape)}) is past the limit of {sizes_in_words(most)} "
                    f"for a picture of {sizes_in_words(space.sides)}; crop it to its support"
                )
        super().__init__(space, taps, scale, "mirror" if self._name else "unknown")

    def with_psf(self, psf: Tensor | None) -> Downsample:
        kernel = self._name or self.kernel if psf is None else kernels.combined(self.kernel, psf)
        return Downsample(self.space, self.scale, kernel)

    def patch(self, sides: Sequence[int], corner: Sequence[int] = (0, 0)) -> Downsample:
        return Downsample(self.space.resized(sides), self.scale, self._name or self.kernel)

    def settings(self) -> dict[str, Any]:
        return {"kind": "downsample", "scale": self.scale, "kernel": self._name or self.kernel.tolist()}
