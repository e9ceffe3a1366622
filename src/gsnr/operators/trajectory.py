"""Non-Cartesian MRI."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.fft import fft, fft2, ifft, ifftshift

from gsnr.errors import InputError
from gsnr.linalg.arrays import Constant, Data, LinearMap, rms, to_tensor
from gsnr.linalg.contexts import plain_mode
from gsnr.linalg.hardware import require_memory
from gsnr.linalg.krylov import largest_eigenvalue
from gsnr.linalg.nufft import Nufft
from gsnr.linalg.transforms import circular_filter
from gsnr.operators.base import Calibration, Operator, Scene, Structure, fingerprint
from gsnr.operators.fourier import Evened, Fourier, excerpts
from gsnr.space import Shape, Space

_EDGE = 0.55  # cycles a pixel; a measured trajectory overshoots the nominal 0.5 a little
_OTHER_UNITS = {
    2: "centre it on zero, or halve one that spans −1 to 1",
    2 * math.pi: "divide radians by 2π",
    math.inf: "divide cycles a field of view by the picture's sides",
}
_VIEW = 1.5  # in fields of view: nothing folds off a grid, so the object may go on beyond the frame
_PEAKED = 30  # times the median energy; a hundredth of a picture's samples are stronger
_INNERMOST = 400  # samples
_CACHED = 2**17  # values at a time; more would leave the processor's cache between the FFTs
_BYTES_PER_PIXEL = 400  # the kernel is twice the picture's size, and the NUFFT's grid twice that


def _checked(positions: Data) -> np.ndarray:
    points = to_tensor(positions).detach().cpu()
    if points.ndim != 2 or points.shape[1] != 2 or points.is_complex() or not len(points):
        raise InputError(
            f"a trajectory is Mx2 real numbers, a row for each sample, not {tuple(points.shape)}"
        )
    if not points.isfinite().all():
        raise InputError("the trajectory holds NaN or infinity; leave those samples out")
    if (reach := points.abs().max().item()) > _EDGE:
        remedy = next(words for edge, words in _OTHER_UNITS.items() if reach <= edge * _EDGE)
        raise InputError(f"the trajectory reaches {reach:.3g}, but cycles a pixel end at 0.5; {remedy}")
    return points.double().numpy()


class Trajectory(Fourier):
    """k-space at any positions k: y = Σ x e^(−2πi k·r), with r counted from pixel N // 2.

    Parameters
    ----------
    shape
        That of a picture, or its `Space`.
    positions
        (M, 2) in cycles a pixel, from −0.5 to 0.5. The first column goes with the picture's first axis.
    real
        Whether the pictures are real, not complex.
    """

    tolerance = 1e-12
    doubt = "the shape is large enough to hold the object"

    def __init__(self, shape: Shape, positions: Data, real: bool = False) -> None:
        space = replace(Space.of(shape), is_complex=not real)
        size = _BYTES_PER_PIXEL * math.prod(space.sides)
        require_memory(size, "a trajectory on {}x{} pixels".format(*space.sides), "choose a smaller shape")
        self.positions = _checked(positions)
        structure = Structure(True, border="periodic", complex_measurements=True, kspace=True)
        super().__init__(space, (*space.channel_axis, len(self.positions)), structure)
        self._weights = Constant(torch.ones(len(self.positions), dtype=torch.float64))
        self._nufft = self._nufft_on(space.sides)
        self._kernels: dict[torch.dtype, list[Constant]] = {}

    def _nufft_on(self, sides: tuple[int, ...]) -> Nufft:
        return Nufft(sides, 2 * math.pi * self.positions.T, "mri")

    def forward(self, x: Tensor) -> Tensor:
        return self._nufft(x.to(x.dtype.to_complex())) * self._weights.like(x)

    def backward(self, y: Tensor) -> Tensor:
        x = self._nufft(y * self._weights.like(y), adjoint=True)
        return x if self.space.is_complex else x.real

    def _spread(self, dtype: torch.dtype) -> Tensor:
        """HᴴH's response to a point, at every distance in the picture, with distance zero first."""
        nufft = self._nufft_on(tuple(2 * side for side in self.space.sides))
        return ifftshift(nufft(self._weights.value.square().to(dtype), adjoint=True))

    @plain_mode()
    def _toeplitz(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The spectrum of twice the size as 2×2 of the picture's size, and the phases between them."""
        if (dtype := x.dtype.to_complex()) not in self._kernels:
            height, width = sides = self.space.sides
            spectra = (fft2(self._spread(dtype)).real / 4).view(height, 2, width, 2).permute(1, 3, 0, 2)
            down, across = ((-1j * math.pi * torch.arange(side).double() / side).exp() for side in sides)
            self._kernels[dtype] = [Constant(one) for one in (spectra.contiguous(), down[:, None], across)]
        spectra, down, across = (one.like(x) for one in self._kernels[dtype])
        return spectra, down, across

    def normal(self, x: Tensor) -> Tensor:
        """HᴴH is a convolution, so FFTs apply it with no interpolation, and need never touch the padding."""
        spectra, down, across = self._toeplitz(x)

        def along(axis: int, shift: Tensor, inner: Callable[[Tensor, int], Tensor], x: Tensor) -> Tensor:
            even, odd = (
                ifft(inner(fft(part, dim=axis), i), dim=axis) for i, part in enumerate((x, x * shift))
            )
            return even.addcmul_(odd, shift.conj())

        def across_rows(rows: Tensor, i: int) -> Tensor:
            return along(-1, across, lambda k, j: k * spectra[i, j], rows)

        planes = x.reshape(-1, *self.space.sides)
        count = max(_CACHED // planes[0].numel(), 1) if x.is_cpu else len(planes)
        result = torch.cat([along(-2, down, across_rows, part) for part in planes.split(count)]).view(x.shape)
        return result if self.space.is_complex else result.real

    @cached_property
    def _density(self) -> Constant:
        """The samples near each frequency: the filter that is closest to HᴴH (T. Chan, 1988)."""
        down, across = (1 - 2 * torch.fft.fftfreq(2 * side).abs() for side in self.space.sides)
        spread = self._spread(torch.complex64) * down[:, None] * across
        return Constant(fft2(spread).real[::2, ::2].double().clamp_min(0))

    def power_spectrum(self) -> Tensor:
        power = self._density.value
        return power if self.space.is_complex else (power + power.flip(0, 1).roll((1, 1), (0, 1))) / 2

    def preconditioner(self, damping: float) -> LinearMap:
        response = Constant(1 / (self.power_spectrum() + damping))
        return lambda x: circular_filter(x, response.like(x))

    def settings(self) -> dict[str, Any]:
        samples = fingerprint(torch.from_numpy(self.positions).float())
        return {"kind": "trajectory", "samples": samples, "real": not self.space.is_complex}

    def miniature(self, sides: Sequence[int]) -> Trajectory:
        points = torch.from_numpy(self.positions * self.space.sides)
        for axis, (whole, side) in enumerate(zip(self.space.sides, sides, strict=True)):
            own, copied = excerpts(whole, side)
            kept, at = (points[:, axis, None].round() == copied).nonzero().T
            points = points[kept]
            points[:, axis] += (own - copied)[at]
        small = Trajectory(self.space.resized(sides), points / torch.tensor(sides), not self.space.is_complex)
        gain = math.sqrt(self.space.size / small.space.size)  # so that the same noise does the same harm
        return small._with(_weights=Constant(gain * small._weights.value), settings=self.settings)

    def samples(self, y: Tensor) -> tuple[Tensor, Tensor]:
        return torch.from_numpy(self.positions), y

    def as_sampled(self, y: Tensor) -> Trajectory:
        energy = y.abs().amax(0).double().square().cpu()[np.hypot(*self.positions.T).argsort()]
        count, usual = max(len(energy) // 100, 10), energy.median()
        peaked = len(energy) > 20 * count and energy.topk(count).values[-1] > _PEAKED * usual
        if peaked and energy[:count].median() < 3 * usual:
            raise InputError(
                "the strong samples are not those at the trajectory's centre; "
                "flatten both in the same order, and count the positions from the centre of k-space"
            )
        return self

    def evened(self, sides: Sequence[int]) -> Evened:
        plain = Trajectory(sides, self.positions)
        cells = (self.positions * sides).round().astype(int) % sides
        weights = (plain._density.value[*cells.T] / math.prod(sides)).clamp_min(1).rsqrt()
        space, real = self.space.resized(sides), not self.space.is_complex
        operator = _Weighted(space, self.positions, weights * self._weights.value, real)
        return Evened(operator, Constant(weights))

    def coarse(self, y: Tensor, side: int) -> tuple[Trajectory, Tensor, float]:
        positions = self.positions * self.space.sides / side
        if not (inside := abs(positions).max(1) < 0.5).any():
            raise InputError("the trajectory misses the centre of k-space, so it cannot tell the coils' maps")
        # A wider view needs denser samples, and only a crowded centre has them.
        crowded = (abs(positions).max(1) * side < 2).sum() > (4 * _VIEW) ** 2
        sides = (round((_VIEW if crowded else 1) * side),) * 2
        evened = Trajectory(sides, positions[inside]).evened(sides)
        operator = _Weighted(sides, positions[inside], evened.weights.value / sides[0])
        return operator, evened.weighted(y[:, inside]), sides[0] / side

    def redundant_noise(self, y: Tensor) -> float:
        """Samples that lie closer than the picture's size calls for tell each other's signal."""
        positions = torch.from_numpy(self.positions * self.space.sides)
        inner = positions.norm(dim=1).argsort()[:_INNERMOST]
        gram = torch.sinc(_VIEW * (positions[inner, None] - positions[inner])).prod(2)
        powers, vectors = torch.linalg.eigh(gram)
        unseen = vectors[:, powers < 1e-12 * powers[-1]]
        return rms(y[:, inner] @ unseen.to(y)) / math.sqrt(2) if unseen.shape[1] >= 30 else math.inf

    def calibrated(self, y: Tensor, noise: float | None, denoise: bool) -> Calibration | None:
        self.as_sampled(values := y.detach().reshape(-1, y.shape[-1]))
        if noise is None:
            noise = self.noise(values, self.noise_covariance(values).diag().real.mean().sqrt().item())
        scene = self.scene()
        return Calibration(scene.operator, scene.extend(y), noise, doubt=f"check that {self.doubt}")

    def scene(self, then: Operator | None = None) -> Scene:
        if then is not None:
            return super().scene(then)
        evened = self.evened(self.space.sides)
        return Scene(evened.operator, evened.weighted)


class _Weighted(Trajectory):
    """With a weight on each sample, which takes the place of a preconditioner.

    Unweighted, the crowded centre would be fitted far more closely than any model of the scan deserves.
    """

    def __init__(self, shape: Shape, positions: Data, weights: Tensor, real: bool = False) -> None:
        super().__init__(shape, positions, real)
        self._weights = Constant(weights)

    @cached_property
    def norm(self) -> float:
        start = self.space.random(1, torch.Generator().manual_seed(0), double=False)
        return math.sqrt(1.02 * largest_eigenvalue(self.normal, start, 10))

    def calibrated(self, y: Tensor, noise: float | None, denoise: bool) -> None:
        return None

    def evened(self, sides: Sequence[int]) -> Evened:
        return Evened(self, Constant(torch.ones(())))
