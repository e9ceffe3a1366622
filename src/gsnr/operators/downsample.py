"""Down-sampling by a whole factor."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

from gsnr.errors import InputError
from gsnr.operators import kernels
from gsnr.operators.base import picture_shape
from gsnr.operators.convolution import Convolution


class Downsample(Convolution):
    """Filter with `kernel` ("bicubic", "box" or an array), then keep one pixel in each scale x scale block.

    A kernel whose sides have the parity of `scale` is centred on the block. The named kernels assume a
    mirrored border; with a given one, the scene is taken to go on beyond the frame.
    """

    def __init__(self, shape: Sequence[int], scale: int, kernel: Any = "bicubic") -> None:
        if not isinstance(scale, Real) or not float(scale).is_integer() or scale < 2:
            raise InputError(f"the scale must be a whole number of at least 2, not {scale}")
        scale, (height, width) = int(scale), picture_shape(shape)[-2:]
        if height % scale or width % scale:
            raise InputError(
                f"{height}x{width} pixels cannot be divided by the scale {scale}; "
                f"crop the picture to {height // scale * scale}x{width // scale * scale}"
            )
        self._name: str | None = kernel if isinstance(kernel, str) else None
        taps = kernels.named_kernel(kernel, scale) if self._name else kernels.normalised(kernel, "kernel")
        super().__init__(shape, taps, scale, "mirror" if self._name else "unknown")

    def patch(self, height: int, width: int, top: int = 0, left: int = 0) -> Downsample:
        return Downsample((*self.shape[:-2], height, width), self.scale, self._name or self.kernel)

    def settings(self) -> dict[str, Any]:
        return {"kind": "downsample", "scale": self.scale, "kernel": self._name or self.kernel.tolist()}
