"""One small example of every kind of operator, each with its dense matrix from the oracle."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import oracle
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg
import torch

import gsnr

_random = np.random.default_rng(0)
GREY, COLOUR = (7, 9), (3, 6, 10)
GAUSSIAN = np.exp(-np.add.outer(np.arange(-2, 3) ** 2, np.arange(-2, 3) ** 2) / 3)
LOPSIDED = _random.random((4, 3)) + 0.5
SEPARABLE = np.outer([1, 3, 2], [2, 5, 1, 1])
KNOWN, KNOWN_BY_CHANNEL = _random.random(COLOUR[1:]) < 0.5, _random.random(COLOUR) < 0.5
SAMPLED = _random.random(GREY) < 0.4
WIDE = _random.standard_normal((20, 63))
DEFICIENT = _random.standard_normal((30, 12)) @ _random.standard_normal((12, 63))
COMPLEX = WIDE[:10] + 1j * WIDE[10:]
SPARSE = WIDE * (_random.random(WIDE.shape) < 0.2)
MIXING, TILE = _random.standard_normal((40, 180)), _random.standard_normal((2, 4))
SPARSELY = _random.random((9, 15)) < 0.2
GAINS = KNOWN * (1 + _random.random(KNOWN.shape))
PHASES = np.exp(6j * _random.random(COLOUR)) * KNOWN_BY_CHANNEL
POSITIONS = _random.random((18, 2)) - 0.5
MAPS = _random.standard_normal((2, 2, *GREY)) + 1j * _random.standard_normal((2, 2, *GREY))
LINES = np.broadcast_to(np.arange(9) % 3 == 1, GREY)

VOLUME = (2, 4, 4, 6)
ROUND = np.multiply.outer([1, 3, 1], GAUSSIAN)
TILTED, KNOWN_VOXELS = _random.random((3, 2, 3)) + 0.5, _random.random(VOLUME[1:]) < 0.5


@dataclass(eq=False)
class Instrument:
    make: Callable
    dense: Callable
    threshold: float = 1e-10  # of the effective null space
    surrogate: Callable | None = None  # the matrix that defines the null space, if it is another
    accuracy: float = 1e-10

    @cached_property
    def operator(self):
        return self.make()

    @cached_property
    def matrix(self):
        return self.dense()

    def over_its_field(self, matrix):
        return matrix if self.operator.space.is_complex else oracle.real_rows(matrix)

    @cached_property
    def seen(self):
        return self.over_its_field(self.surrogate() if self.surrogate else self.matrix)

    @cached_property
    def null_projector(self):
        basis = oracle.null_basis(self.seen, self.threshold)
        return basis @ basis.conj().T

    def pictures(self, *batch):
        count = int(np.prod(batch))
        pictures = self.operator.space.random(count, torch.Generator().manual_seed(1))
        return pictures.numpy().reshape(*batch, *self.operator.shape)


def _blur(shape, psf, border, surrogate=None):
    mode = "wrap" if border == "periodic" else "reflect"
    return Instrument(
        lambda: gsnr.Blur(shape, psf, border, 0.1),
        lambda: oracle.convolution(shape, psf, 1, mode),
        0.1,
        surrogate,
    )


def _matrix(matrix, wrap=lambda matrix: matrix, **options):
    return Instrument(lambda: gsnr.as_operator(wrap(matrix), GREY, **options), lambda: matrix)


def _blurred(sampler, dense):
    return Instrument(
        lambda: gsnr.Blurred(sampler(), np.pad([[9.0]], 1, constant_values=1)),
        lambda: dense() @ oracle.convolution(COLOUR, np.pad([[9.0]], 1, constant_values=1)),
    )


def _tiles(x):
    return [
        [TILE @ plane[i : i + 2, j : j + 2].ravel("F") for i in (0, 2, 4) for j in range(0, 10, 2)]
        for plane in x
    ]


def _pylops():
    import pylops

    return gsnr.as_operator(pylops.Restriction(GREY, [0, 3, 4, 8], axis=1), GREY)


def _deepinv():
    import deepinv

    return gsnr.as_operator(
        deepinv.physics.Inpainting(COLOUR, torch.tensor(KNOWN_BY_CHANNEL).float()), COLOUR
    )


def _bayer(shape, pattern):
    return Instrument(lambda: gsnr.Bayer(shape, pattern), lambda: oracle.bayer(shape, pattern))


def _hadamard(shape, order):
    count = shape[-2] * shape[-1] // 4
    return Instrument(lambda: gsnr.Hadamard(shape, 0.25, order), lambda: oracle.hadamard(shape, count, order))


def _given_kernel(kernel):
    return Instrument(
        lambda: gsnr.Downsample((8, 10), 2, kernel), lambda: oracle.convolution((8, 10), kernel, 2)
    )


_linear = scipy.sparse.linalg.aslinearoperator
INSTRUMENTS = {
    "box x2 colour": Instrument(lambda: gsnr.Downsample(COLOUR, 2, "box"), lambda: oracle.box(COLOUR, 2)),
    "box x4": Instrument(lambda: gsnr.Downsample((12, 12), 4, "box"), lambda: oracle.box((12, 12), 4)),
    "bicubic x3": Instrument(lambda: gsnr.Downsample((9, 15), 3), lambda: oracle.bicubic((9, 15), 3)),
    "bicubic x2 colour": Instrument(lambda: gsnr.Downsample(COLOUR, 2), lambda: oracle.bicubic(COLOUR, 2)),
    "lopsided x2": _given_kernel(LOPSIDED),
    "separable x2": _given_kernel(SEPARABLE),
    "blur": _blur(GREY, GAUSSIAN, "unknown"),
    "blur mirror colour": _blur(COLOUR, GAUSSIAN, "mirror"),
    "blur periodic": _blur(GREY, LOPSIDED, "periodic"),
    "blur lopsided": _blur(GREY, LOPSIDED, "mirror", lambda: oracle.convolution(GREY, LOPSIDED, 1, "wrap")),
    "box x2 volume": Instrument(lambda: gsnr.Downsample(VOLUME, 2, "box"), lambda: oracle.box(VOLUME, 2)),
    "bicubic x2 volume": Instrument(lambda: gsnr.Downsample(VOLUME, 2), lambda: oracle.bicubic(VOLUME, 2)),
    "blur volume": _blur(VOLUME, ROUND, "unknown"),
    "blur periodic volume": _blur(VOLUME, TILTED, "periodic"),
    "mask volume": Instrument(
        lambda: gsnr.Mask(VOLUME, KNOWN_VOXELS), lambda: oracle.mask(VOLUME, KNOWN_VOXELS)
    ),
    "by channel": Instrument(
        lambda: gsnr.ByChannel(
            [gsnr.Blur((1, *VOLUME[1:]), psf, "periodic", 0.1) for psf in (ROUND, TILTED)]
        ),
        lambda: scipy.linalg.block_diag(
            *(oracle.convolution((1, *VOLUME[1:]), psf, 1, "wrap") for psf in (ROUND, TILTED))
        ),
        0.1,
    ),
    "bayer RGGB": _bayer((3, 8, 10), "RGGB"),
    "bayer GBRG": _bayer((3, 6, 4), "GBRG"),
    "bayer GRBG": _bayer((3, 2, 12), "GRBG"),
    "bayer BGGR odd": _bayer((3, 5, 7), "BGGR"),
    "mask": Instrument(lambda: gsnr.Mask(COLOUR, KNOWN), lambda: oracle.mask(COLOUR, KNOWN)),
    "mask by channel": Instrument(
        lambda: gsnr.Mask(COLOUR, KNOWN_BY_CHANNEL), lambda: oracle.mask(COLOUR, KNOWN_BY_CHANNEL)
    ),
    "hadamard colour": _hadamard((3, 4, 16), "sequency"),
    "hadamard sylvester": _hadamard((2, 64), "sylvester"),
    "hadamard 24x4": _hadamard((24, 4), "sequency"),
    "hadamard 2x40": _hadamard((2, 40), "sequency"),
    "kspace": Instrument(lambda: gsnr.KSpace(GREY, SAMPLED), lambda: oracle.kspace(GREY, SAMPLED)),
    "kspace large": Instrument(
        lambda: gsnr.KSpace((9, 15), SPARSELY), lambda: oracle.kspace((9, 15), SPARSELY)
    ),
    "kspace real": Instrument(lambda: gsnr.KSpace(COLOUR, KNOWN, True), lambda: oracle.kspace(COLOUR, KNOWN)),
    "radon": Instrument(
        lambda: gsnr.Radon((9, 9), [10, 65, 130], 2.3, 5, threshold=0),
        lambda: oracle.radon((9, 9), [10, 65, 130], 2.3, 5, 12),
        accuracy=1e-8,
    ),
    "radon colour": Instrument(
        lambda: gsnr.Radon(COLOUR, [-20, 215], detector=6, threshold=0),
        lambda: oracle.radon(COLOUR, [-20, 215], 3, 6, 12),
        accuracy=1e-8,
    ),
    "trajectory": Instrument(
        lambda: gsnr.Trajectory(GREY, POSITIONS), lambda: oracle.fourier_sum(GREY, POSITIONS)
    ),
    "trajectory real": Instrument(
        lambda: gsnr.Trajectory(COLOUR, POSITIONS, True), lambda: oracle.fourier_sum(COLOUR, POSITIONS)
    ),
    "coils in two sets": Instrument(
        lambda: gsnr.Coils(gsnr.KSpace((2, *GREY), LINES), MAPS),
        lambda: oracle.coils(oracle.kspace(GREY, LINES), MAPS),
    ),
    "coils on a trajectory": Instrument(
        lambda: gsnr.Coils(gsnr.Trajectory(GREY, POSITIONS), MAPS[0]),
        lambda: oracle.coils(oracle.fourier_sum(GREY, POSITIONS), MAPS[:1]),
    ),
    "matrix": _matrix(WIDE),
    "matrix deficient": _matrix(DEFICIENT),
    "matrix complex": _matrix(COMPLEX),
    "matrix sparse": _matrix(SPARSE, scipy.sparse.coo_array),
    "matrix across channels": Instrument(lambda: gsnr.Matrix(MIXING, COLOUR), lambda: MIXING),
    "matrix on tiles": Instrument(
        lambda: gsnr.Matrix(TILE, COLOUR, 2, "column"), lambda: oracle.matrix_of(_tiles, COLOUR)
    ),
    "blurred x2": _blurred(lambda: gsnr.Downsample(COLOUR, 2, "box"), lambda: oracle.box(COLOUR, 2)),
    "blurred bayer": _blurred(lambda: gsnr.Bayer(COLOUR), lambda: oracle.bayer(COLOUR, "RGGB")),
    "blurred mask": _blurred(lambda: gsnr.Mask(COLOUR, KNOWN), lambda: oracle.mask(COLOUR, KNOWN)),
    "diagonal": Instrument(lambda: gsnr.Diagonal(COLOUR, GAINS), lambda: np.diag(np.tile(GAINS.ravel(), 3))),
    "diagonal complex": Instrument(lambda: gsnr.Diagonal(COLOUR, PHASES), lambda: np.diag(PHASES.ravel())),
    "k-space of a coil": Instrument(
        lambda: gsnr.KSpace(COLOUR, KNOWN) @ gsnr.Diagonal(COLOUR, PHASES),
        lambda: oracle.kspace(COLOUR, KNOWN) * PHASES.ravel(),
    ),
    "k-space of a real picture": Instrument(
        lambda: gsnr.KSpace(COLOUR, KNOWN) @ gsnr.Mask(COLOUR, KNOWN_BY_CHANNEL),
        lambda: oracle.kspace(COLOUR, KNOWN) @ oracle.mask(COLOUR, KNOWN_BY_CHANNEL),
    ),
    "masked k-space": Instrument(
        lambda: gsnr.Mask(COLOUR, KNOWN_BY_CHANNEL) @ gsnr.KSpace(COLOUR, KNOWN),
        lambda: oracle.mask(COLOUR, KNOWN_BY_CHANNEL) @ oracle.kspace(COLOUR, KNOWN),
    ),
    "masked x2": Instrument(
        lambda: gsnr.Mask((3, 3, 5), KNOWN[:3, :5]) @ gsnr.Downsample(COLOUR, 2, "box"),
        lambda: oracle.mask((3, 3, 5), KNOWN[:3, :5]) @ oracle.box(COLOUR, 2),
    ),
    "weighted rows": Instrument(
        lambda: gsnr.Diagonal(gsnr.Space((20,), dimensions=1), np.arange(20, 40)) @ gsnr.Matrix(WIDE, GREY),
        lambda: np.arange(20, 40)[:, None] * WIDE,
        accuracy=1e-8,
    ),
    "stack": Instrument(
        lambda: gsnr.Stack([gsnr.Matrix(COMPLEX, GREY), gsnr.Mask(GREY, SAMPLED)]),
        lambda: np.vstack([COMPLEX.real, COMPLEX.imag, oracle.mask(GREY, SAMPLED)]),
    ),
    "numpy pair": _matrix(WIDE, lambda a: (lambda x: a @ x.ravel(), lambda y: a.T @ y)),
    "torch function": _matrix(DEFICIENT, lambda a: lambda x: torch.tensor(a) @ x.flatten()),
    "complex function": _matrix(COMPLEX, lambda a: lambda x: torch.tensor(a) @ (x.flatten() + 0j)),
    "scipy": _matrix(COMPLEX, _linear),
    "scipy complex pictures": _matrix(COMPLEX, _linear, real=False),
    "pylops": Instrument(_pylops, lambda: oracle.matrix_of(lambda x: x[:, [0, 3, 4, 8]], GREY)),
    "deepinv": Instrument(_deepinv, lambda: oracle.mask(COLOUR, KNOWN_BY_CHANNEL), accuracy=1e-5),
}
# Those whose structure does not tell their nullity.
UNCOUNTED = [
    case
    for name, case in INSTRUMENTS.items()
    if re.search(
        "(lopsided|separable) x2|^by channel|radon|trajectory|coil|blurred|k-space|masked|weighted|stack|"
        "pair|function|scipy|pylops|deepinv",
        name,
    )
]


def assert_close(found, expected, accuracy=1e-10):
    """Equal to within `accuracy` of the largest expected value, whatever the layout."""
    expected = np.asarray(expected)
    np.testing.assert_allclose(
        np.asarray(found).reshape(expected.shape), expected, 0, accuracy * abs(expected).max()
    )
