"""Blur, alone or ahead of down-sampling, a mosaic or missing pixels."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from gsnr.errors import InputError
from gsnr.operators import kernels
from gsnr.operators.base import Operator, Scene, picture_shape
from gsnr.operators.bayer import Bayer
from gsnr.operators.convolution import Convolution
from gsnr.operators.downsample import Downsample
from gsnr.operators.framed import framed
from gsnr.operators.mask import Mask


class Blur(Convolution):
    """Convolution with `psf`, normalised to sum 1 and centred as `scipy.ndimage.convolve` centres it.

    With the default border the scene goes on beyond the frame: restoring assumes nothing about it, and
    simulating mirrors the picture. Directions whose gain is below `threshold` ‖H‖ count as unseen;
    `restore` sets that from the noise, and elsewhere it defaults to 0.05.
    """

    def __init__(
        self, shape: Sequence[int], psf: Any, border: str = "unknown", threshold: float | None = None
    ) -> None:
        kernel, (height, width) = kernels.normalised(psf, "PSF"), picture_shape(shape)[-2:]
        if kernel.shape[0] > height or kernel.shape[1] > width:
            raise InputError(
                f"the PSF ({kernel.shape[0]}x{kernel.shape[1]}) is larger than the picture "
                f"({height}x{width}); crop it to its support"
            )
        if threshold is not None and not 0 <= threshold < 1:
            raise InputError(f"the threshold is a fraction of ‖H‖ from 0 up to 1, not {threshold}")
        super().__init__(shape, kernel, 1, border, threshold)

    def patch(self, height: int, width: int, top: int = 0, left: int = 0) -> Blur:
        return Blur((*self.shape[:-2], height, width), self.kernel, "unknown", self.threshold)

    def settings(self) -> dict[str, Any]:
        return {"kind": "blur", "psf": self.kernel.tolist()}


class Blurred(Operator):
    """Blur with `psf`, then `sampler`: a Downsample, a Bayer or a Mask."""

    def __init__(self, sampler: Downsample | Bayer | Mask, psf: Any, border: str = "unknown") -> None:
        if not isinstance(sampler, Downsample | Bayer | Mask):
            raise InputError(f"blur combines with Downsample, Bayer or Mask, not {type(sampler).__name__}")
        super().__init__(sampler.shape, sampler.measured_shape)
        self.sampler, self.blur = sampler, Blur(sampler.shape, psf, border)
        self.planar, self.period, self.observed = sampler.planar, sampler.period, sampler.observed
        self.reach = None if sampler.reach is None else sampler.reach + max(self.blur.kernel.shape) // 2

    def forward(self, x: Tensor) -> Tensor:
        return self.sampler.forward(self.blur.forward(x))

    def backward(self, y: Tensor) -> Tensor:
        return self.blur.backward(self.sampler.backward(y))

    def with_channels(self, channels: int | None) -> Blurred:
        return Blurred(self.sampler.with_channels(channels), self.blur.kernel, self.blur.edge)

    def patch(self, height: int, width: int, top: int = 0, left: int = 0) -> Blurred | None:
        sampler = self.sampler.patch(height, width, top, left)
        return None if sampler is None else Blurred(sampler, self.blur.kernel)

    def scene(self) -> Scene:
        if not isinstance(self.sampler, Downsample):
            return framed(self.blur, self.sampler.known.value, self.sampler.backward)
        kernel = kernels.combined(self.blur.kernel, self.sampler.kernel)
        # A periodic blur ahead of a mirrored filter is neither, so nothing is assumed of that border.
        edge = "mirror" if self.blur.edge == "mirror" else "unknown"
        return Convolution(self.shape, kernel, self.sampler.scale, edge).scene()

    @property
    def gain(self) -> float:
        return 1.0

    def as_picture(self, y: Tensor) -> tuple[Tensor, Tensor | None]:
        return self.sampler.as_picture(y)

    def settings(self) -> dict[str, Any]:
        layout = {"pattern": self.sampler.pattern} if isinstance(self.sampler, Bayer) else {}
        return self.sampler.settings() | layout | {"psf": self.blur.kernel.tolist()}
