"""Dense float64 matrices from the definitions, by NumPy and SciPy alone. Pixels are in row-major order."""

import functools
import itertools

import numpy as np
import scipy.linalg
import scipy.ndimage


def matrix_of(function, shape):
    """The matrix of a linear function of one array."""
    return np.stack([np.ravel(function(unit.reshape(shape))) for unit in np.eye(np.prod(shape))], 1)


def on_channels(matrix, shape):
    return np.kron(np.eye(shape[0]), matrix) if len(shape) >= 3 else matrix


def sides_of(shape):
    return shape[1:] if len(shape) == 4 else shape[-2:]


def convolution(shape, kernel, scale=1, mode="reflect"):
    kernel, first = np.asarray(kernel) / np.sum(kernel), (scale - 1) // 2

    def apply(x):
        return scipy.ndimage.convolve(x, kernel, mode=mode)[(slice(first, None, scale),) * x.ndim]

    return on_channels(matrix_of(apply, sides_of(shape)), shape)


def box(shape, scale):
    axes = (np.kron(np.eye(size // scale), np.full(scale, 1 / scale)) for size in sides_of(shape))
    return on_channels(functools.reduce(np.kron, axes), shape)


def bicubic(shape, scale):
    """Keys's kernel, stretched by the scale and centred on each block, on the mirrored picture."""

    def axis(size):
        matrix = np.zeros((size // scale, size))
        for row, position in itertools.product(range(size // scale), range(-2 * scale, size + 2 * scale)):
            d = abs(position + 0.5 - (row + 0.5) * scale) / scale
            weight = 1.5 * d**3 - 2.5 * d**2 + 1 if d <= 1 else -0.5 * d**3 + 2.5 * d**2 - 4 * d + 2
            folded = position % (2 * size)
            matrix[row, min(folded, 2 * size - 1 - folded)] += weight / scale * (d < 2)
        return matrix

    return on_channels(functools.reduce(np.kron, map(axis, sides_of(shape))), shape)


def mask(shape, known):
    return np.diag(np.broadcast_to(known, shape).ravel().astype(float))


def bayer(shape, pattern):
    rows, columns = np.indices(shape[-2:])
    colour = np.array(["RGB".index(letter) for letter in pattern])[2 * (rows % 2) + columns % 2]
    return matrix_of(lambda x: x[colour, rows, columns], shape)


def radon(shape, angles, centre, detector, ring):
    """Each pixel casts a shadow with each frequency below Nyquist's on a `ring` of detector pixels."""
    rows, columns = (
        index.ravel() - side // 2 for index, side in zip(np.indices(shape[-2:]), shape[-2:], strict=True)
    )
    radians = np.deg2rad(angles)[:, None, None]
    apart = np.arange(detector)[:, None] - centre - columns * np.cos(radians) + rows * np.sin(radians)
    shadows = sum(np.cos(2 * np.pi * k * apart / ring) for k in range(1 - ring // 2, ring // 2)) / ring
    return on_channels(shadows.reshape(-1, len(rows)), shape)


def hadamard_signs(size):
    if size & (size - 1) == 0:
        return scipy.linalg.hadamard(size)
    prime = 11 if size % 3 == 0 else 19
    legendre = [1 if k == 0 or pow(k, (prime - 1) // 2, prime) != 1 else -1 for k in range(prime)]
    core = np.pad(-scipy.linalg.circulant(legendre).T, ((1, 0), (1, 0)), constant_values=1)
    return np.kron(scipy.linalg.hadamard(size // (prime + 1)), core)


def hadamard(shape, count, order="sequency"):
    height, width = shape[-2:]
    signs = np.kron(hadamard_signs(height), hadamard_signs(width))
    if order == "sequency":
        patterns = signs.reshape(-1, height, width)
        down, across = (
            np.count_nonzero(np.diff(line), axis=1) for line in (patterns[..., 0], patterns[:, 0])
        )
        signs = signs[np.lexsort((down, down * width + across * height))]
    return on_channels(signs[:count] / np.sqrt(height * width), shape)


def kspace(shape, sampled):
    def apply(x):
        return np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(x), norm="ortho")) * sampled

    return on_channels(matrix_of(apply, shape[-2:]), shape)


def fourier_sum(shape, positions):
    """The direct DFT at any positions, in cycles a pixel."""
    pixels = np.indices(shape[-2:]).reshape(2, -1) - np.array(shape[-2:])[:, None] // 2
    return on_channels(np.exp(-2j * np.pi * positions @ pixels), shape)


def coils(fourier, maps):
    """For maps (sets, C, H, W), with a picture for each set."""
    return np.block([[fourier * one.ravel() for one in sets] for sets in maps.swapaxes(0, 1)])


def adjacency(sides, neighbours=4, border="free", diagonal=2**-0.5):
    """With a mirrored border, an edge that leaves the picture comes back to the nearest pixel."""
    height, width = sides
    matrix = np.zeros((height * width, height * width))
    for i, j, di, dj in itertools.product(range(height), range(width), (-1, 0, 1), (-1, 0, 1)):
        k, m = i + di, j + dj
        if border == "periodic":
            k, m = k % height, m % width
        elif border == "mirror":
            k, m = min(max(k, 0), height - 1), min(max(m, 0), width - 1)
        if 0 <= k < height and 0 <= m < width:
            matrix[i * width + j, k * width + m] += (0, 1, diagonal * (neighbours == 8))[abs(di) + abs(dj)]
    return matrix


def grid(sides, neighbours=4, border="free", diagonal=2**-0.5):
    joined = adjacency(sides, neighbours, border, diagonal)
    return np.diag(joined.sum(1)) - joined


def laplacian(name, shape, border="mirror", a=0.1, across=1.0):
    """The graph of this name, on all the channels of `shape`. Edges between slices weigh `across`."""

    def joined_in_depth(plane):
        if len(shape) < 4:
            return plane
        return np.kron(np.eye(shape[1]), plane) + across * np.kron(
            grid((shape[1], 1), 4, border), np.eye(len(plane))
        )

    sides, four = shape[-2:], joined_in_depth(grid(shape[-2:], 4, border))
    if name in ("plate", "colour"):
        matrix = four @ four + 0.3 * four
        if name == "colour":
            return np.kron(np.eye(3) - (1 - a) * np.full((3, 3), 1 / 3), matrix)
    elif name in ("sym", "rw"):
        joined = adjacency(sides)
        degrees = joined.sum(1)
        walk = joined / (np.sqrt(np.outer(degrees, degrees)) if name == "sym" else degrees[:, None])
        matrix = np.eye(len(walk)) - (walk + walk.T) / 2
    elif name in ("8nn", "8nn-free"):
        matrix = joined_in_depth(grid(sides, 8, border if name == "8nn" else "free"))
    else:
        matrix = {"4nn": four, "identity": np.eye(len(four))}[name]
    return on_channels(matrix, shape)


def real_rows(matrix):
    """What a complex matrix measures of real pictures."""
    return np.vstack([matrix.real, matrix.imag]) if np.iscomplexobj(matrix) else matrix


def null_basis(matrix, threshold=1e-10):
    """Orthonormal columns that span the directions weaker than `threshold` ‖H‖."""
    return scipy.linalg.null_space(matrix, threshold)


def null_modes(matrix, graph, threshold=1e-10):
    """All eigenvalues of NᵀLN, ascending, and the modes as columns."""
    basis = null_basis(matrix, threshold)
    values, vectors = np.linalg.eigh(basis.conj().T @ graph @ basis)
    return values, basis @ vectors


def smooth_pictures(count, shape, seed=0):
    """Random fields in 0..1 with about the spectrum of photographs."""
    noise = np.random.default_rng(seed).standard_normal((count, *shape))
    layers = (width * scipy.ndimage.gaussian_filter(noise, width, axes=(-2, -1)) for width in (0.7, 1.5, 4))
    fields = sum(layers)
    return (fields - fields.min()) / np.ptp(fields)
