"""What each shipped network practises. A task draws a batch on the device and returns its loss."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import problems
import torch
from bank import Bank, Mix, Random, dyed, grainy, recoloured
from jpeg import Jpeg
from patterns import random_known, random_kspace, random_psf
from problems import Problem
from scipy.signal import fftconvolve
from torch import Tensor
from torch.fft import fft2, irfft2, rfft2
from torch.nn import functional

import gsnr
from gsnr.linalg.kernels import named_kernel
from gsnr.networks.compact import CompactNet
from gsnr.predictors.field import FieldMean, field_graph

Tasks = dict[str, tuple[float, Callable[[], Tensor]]]  # by name: the share of the steps, and the loss
Case = tuple[Tensor, Problem, Tensor | None]  # the truth, its problem, and the pixels that count
MOST_NOISE = 0.04  # that a predictor learns, at a contrast of 0.2
SIDE, WIDE = 96, 128  # of the denoiser's patches
_RIM = 4

_SCIENCE = {"fluorescence": 0.4, "stars": 0.22, "nuclei": 0.18, "scan": 0.12, "phantom": 0.08}


def _with_science(share: float, **mix: float) -> Mix:
    return {kind: part * (1 - share) for kind, part in mix.items()} | {
        kind: part * share for kind, part in _SCIENCE.items()
    }


COLOUR = _with_science(0.05, photograph=0.3, jpeg=0.42, leaves=0.2, woven=0.05, text=0.03)
GREY = _with_science(0.45, photograph=0.42, jpeg=0.2, leaves=0.22, woven=0.06, text=0.1)
SENSED = _with_science(0.05, photograph=0.45, jpeg=0.12, leaves=0.28, woven=0.12, text=0.03)
SCANS = {"scan": 0.45, "phantom": 0.2, "photograph": 0.2, "leaves": 0.1, "fluorescence": 0.05}
ENLARGED = _with_science(0.03, photograph=0.55, jpeg=0.15, leaves=0.25, woven=0.025, text=0.025)
MOSAICS = _with_science(0.02, photograph=0.62, jpeg=0.12, leaves=0.2, woven=0.04, text=0.02)


def _error(estimate: Tensor, truth: Tensor, counted: Tensor | None = None) -> Tensor:
    """The mean log RMS error, as PSNR has it, with a floor that keeps flat patches from dominating."""
    squares = (estimate - truth).square()
    each = (squares if counted is None else squares * counted).mean((1, 2, 3))
    return (each + 0.3 * each.detach().mean() + 1e-8).log().mean() / 2


def _grey(x: Tensor) -> Tensor:
    return 0.3 * x[:, :1] + 0.59 * x[:, 1:2] + 0.11 * x[:, 2:]


def _rms(x: Tensor) -> Tensor:
    return x.square().mean((1, 2, 3), keepdim=True).sqrt()


def _inner(x: Tensor, rim: int) -> Tensor:
    return x[..., rim:-rim, rim:-rim]


def _centred(kernels: list[np.ndarray], side: int, device: torch.device) -> Tensor:
    """Transfer functions (N, 1, side, side // 2 + 1), of kernels scaled to sum to one."""
    planes = np.zeros((len(kernels), 1, side, side), np.float32)
    for plane, kernel in zip(planes, kernels, strict=True):
        index = np.arange(len(kernel)) - len(kernel) // 2
        plane[0, index[:, None], index] = kernel / kernel.sum()
    return rfft2(torch.from_numpy(planes).to(device))


class Denoising:
    """The denoiser's tasks, on batches of about `pixels`."""

    def __init__(self, network: CompactNet, bank: Bank, pixels: int) -> None:
        self._network, self._bank, self._pixels, self._jpeg = network, bank, pixels, Jpeg(bank.device)
        mixes = {"colour": COLOUR, "grey": GREY, "sensed": SENSED, "scans": SCANS}
        self._places = {name: bank.places(mix) for name, mix in mixes.items()}

    def _truth(self, mix: str, side: int, share: float = 1.0) -> tuple[Tensor, Random]:
        random = Random(max(round(share * self._pixels / side**2), 2), self._bank.device)
        x = self._bank.patches(self._places[mix], random, side)
        if mix != "colour":
            return grainy(_grey(x), random, 0.25 if mix == "sensed" else 0.08), random
        x = torch.where(random.chance(0.1), dyed(x, random), recoloured(x, random, 0.25))
        return grainy(x, random, 0.1), random

    def gaussian(self, share: float = 1.0) -> Tensor:
        """White noise of any strength; on a few pictures it varies with the light, or is JPEG's."""
        total = torch.zeros((), device=self._bank.device)
        for mix in ("colour", "grey"):
            clean, random = self._truth(mix, SIDE, share / 2)
            sigma = 0.0015 * (0.4 / 0.0015) ** random.uniform() ** 0.7
            spread = 1 + random.chance(0.1) * random.uniform(0, 4) * clean.clamp_min(0)
            noise = sigma * spread / _rms(spread) * torch.randn_like(clean)
            if mix == "colour":
                loss = self._jpeg(clean, random.uniform(50, 95), random.chance(0.7)) - clean
                compressed = random.chance(0.06)
                noise, sigma = loss.where(compressed, noise), (_rms(loss) + 1e-3).where(compressed, sigma)
            error = _rms(self._network(clean + noise, sigma) - clean) ** 2
            total = total + (error + 0.03 * sigma**2).log().mean() / 4
        return total

    def alone(self) -> Tasks:
        return {"gaussian": (1.0, self.gaussian)}


class Solving(Denoising):
    """The same, inside the solver."""

    def __init__(self, network: CompactNet, bank: Bank, pixels: int) -> None:
        super().__init__(network, bank, pixels)
        rng, device = np.random.default_rng(0), bank.device

        def stacked(planes: list[np.ndarray]) -> Tensor:
            return torch.from_numpy(np.stack(planes)).to(device).float()

        psfs = [random_psf(rng) for _ in range(3000)]
        self._transfers = _centred(psfs, WIDE, device)
        self._margins = stacked([np.full((1, 1, 1), len(psf) // 2 + rng.integers(3)) for psf in psfs]).long()
        masks = [np.broadcast_to(random_known(rng, SIDE), (3, SIDE, SIDE)) for _ in range(800)]
        mosaic = gsnr.Bayer((3, SIDE, SIDE)).normal(torch.ones(1, 3, SIDE, SIDE))[0].numpy() > 0
        masks += [np.roll(mosaic, rng.integers(2, size=2), (1, 2)) for _ in range(100)]
        self._masks = stacked(masks + 60 * [np.ones_like(mosaic)])
        self._spokes = stacked([np.fft.ifftshift(random_kspace(rng, WIDE))[None] for _ in range(600)])
        self._rotation = stacked([np.linalg.qr(rng.normal(size=(1024, 1024)))[0]])[0]
        scales = rng.choice([2, 2, 3, 4, 4, 6], 300)
        kernels = [named_kernel(rng.choice(["bicubic", "box"]), scale).numpy() for scale in scales]
        kernels[::2] = [fftconvolve(kernel, random_psf(rng)) for kernel in kernels[::2]]
        self._filters = _centred(kernels, SIDE, device)
        self._lattices = stacked([(np.indices((SIDE, SIDE)) % scale == 0).all(0)[None] for scale in scales])

    @staticmethod
    def _levels(random: Random, noisy: Tensor, most: float) -> tuple[Tensor, Tensor]:
        return noisy * most * random.uniform(0.25, 1) ** 2, random.uniform(0.12, 0.3)

    def _blur(self, mix: str) -> Case:
        x, random = self._truth(mix, WIDE)
        chosen = random.rows(torch.arange(len(self._margins), device=x.device))
        transfer, margin = self._transfers[chosen], self._margins[chosen]
        noise = 0.001 * 90 ** ((random.uniform() + random.uniform()) / 2)
        y = irfft2(rfft2(x) * transfer) + noise * torch.randn_like(x)
        # The noise is only estimated, and so is known to a fifth or so.
        problem = problems.blurred(
            y, transfer, margin, noise * random.uniform(0.9, 1.2), random.uniform(0.1, 0.3)
        )
        steps = torch.arange(WIDE, device=x.device)
        inside = (steps >= margin) & (steps < WIDE - margin)
        return x, problem, inside & inside.mT

    def _mask(self, mix: str) -> Case:
        x, random = self._truth(mix, SIDE)
        known = random.rows(self._masks)[:, : x.shape[1]]
        scattered = (known == known[:, :1]).all((1, 2, 3), keepdim=True) & (known.mean((1, 2, 3), True) < 1)
        noise, contrast = self._levels(random, random.chance(0.2) | ~scattered, 0.09)
        return x, problems.masked(known * (x + noise * torch.randn_like(x)), known, noise, contrast), None

    def _blocks(self, mix: str) -> Case:
        x, random = self._truth(mix, SIDE)
        rate = 0.04 * 8 ** ((random.uniform() + random.uniform()) / 2)
        rows = (torch.arange(1024, device=x.device) < 1024 * rate).float()
        # Signs and a shift make one rotation stand for any Gaussian matrix, on any grid of blocks.
        signs = torch.randn(len(x), 1, 1, 1024, device=x.device).sign()
        steps = (torch.arange(SIDE, device=x.device) + torch.randint(32, (2, 1), device=x.device)) % SIDE
        order = (steps[0].view(-1, 1, 32, 1) * SIDE + steps[1].view(1, -1, 1, 32)).flatten()
        back = order.argsort()

        def project(v: Tensor) -> Tensor:
            vectors = v.flatten(2).index_select(2, order).unflatten(2, (-1, 1024)) * signs
            vectors = (vectors @ self._rotation * rows) @ self._rotation.T * signs
            return vectors.flatten(2).index_select(2, back).view(v.shape)

        noise, contrast = self._levels(random, random.chance(0.15), 0.05)
        y = project(x + noise * torch.randn_like(x))
        return x, problems.projected(y, project, y, noise, contrast), None

    def _kspace(self, real: bool) -> Case:
        x, random = self._truth("scans", WIDE, 1 if real else 0.5)
        gains = random.rows(self._spokes)
        noise, contrast = self._levels(random, random.chance(0.25 if real else 0.7), 0.04)
        if real:
            gains = gains.maximum(gains.flip(2, 3).roll((1, 1), (2, 3)))
            # Some lose their high frequencies to noise, as a tomograph's projections do.
            wave = torch.fft.fftfreq(WIDE, device=x.device)
            tomograph = random.chance(0.15)
            gains = gains * (1 + 30 * tomograph * torch.hypot(wave[:, None], wave)) ** -0.5
            noise, white = torch.where(tomograph, random.log_uniform(0.001, 0.02), noise), torch.randn_like(x)
        else:
            phase = functional.interpolate(torch.randn_like(x[..., :3, :3]), WIDE, mode="bicubic")
            x = torch.polar(x, phase * random.uniform(0, 1.5) + random.uniform(0, 7))
            white = math.sqrt(2) * torch.randn_like(x)
        y = gains * fft2(x, norm="ortho") + (gains > 0) * noise * fft2(white, norm="ortho")
        return x if real else problems.as_planes(x), problems.scanned(y, gains, real, noise, contrast), None

    def _sampling(self, mix: str) -> Case:
        x, random = self._truth(mix, SIDE)
        chosen = random.rows(torch.arange(len(self._filters), device=x.device))
        transfer, lattice = self._filters[chosen], self._lattices[chosen]
        noise, contrast = random.log_uniform(0.0015, 0.07), random.uniform(0.12, 0.3)
        y = lattice * (irfft2(rfft2(x) * transfer) + noise * torch.randn_like(x))
        return x, problems.sampled(y, transfer, lattice, noise, contrast), None

    def _solved(self, case: Callable[[], Case], steps: int) -> Tensor:
        truth, problem, counted = case()
        # Other schedules and data steps than the default ones must not upset it.
        random = Random(len(truth), truth.device)
        spreads = [random.uniform(-width, width) for width in (0.6, 0.5, 0.9)]
        jitter = (torch.stack(spreads) * random.chance(0.4)).exp()
        error = _error(problems.unrolled(self._network, problem, steps, jitter), truth, counted)
        return error + 0.4 * self.gaussian(0.8)

    def inside(self) -> Tasks:
        """Each instrument with its share of the batches at each count of steps."""
        cases = {
            "blur": (partial(self._blur, "colour"), {3: 0.04, 4: 0.17, 6: 0.05, 10: 0.015}),
            "grey blur": (partial(self._blur, "grey"), {4: 0.06, 8: 0.03}),
            "mask": (partial(self._mask, "colour"), {3: 0.03, 4: 0.12, 8: 0.02}),
            "grey mask": (partial(self._mask, "grey"), {4: 0.025}),
            "blocks": (partial(self._blocks, "sensed"), {5: 0.03, 8: 0.16, 12: 0.02}),
            "colour blocks": (partial(self._blocks, "colour"), {8: 0.015}),
            "k-space": (partial(self._kspace, True), {5: 0.02, 8: 0.08, 12: 0.01}),
            "complex k-space": (partial(self._kspace, False), {8: 0.035}),
            "sampling": (partial(self._sampling, "colour"), {4: 0.05, 8: 0.01}),
            "grey sampling": (partial(self._sampling, "grey"), {4: 0.01}),
        }
        return {
            f"{name} {steps}": (share, partial(self._solved, case, steps))
            for name, (case, shares) in cases.items()
            for steps, share in shares.items()
        }


class _DenseDownsample(gsnr.Downsample):
    """With a dense matrix for each axis, as a CUDA graph cannot hold the sparse ones."""

    def __init__(self, side: int, scale: int, kernel: str, device: torch.device) -> None:
        super().__init__((1, side, side), scale, kernel)
        stripes = torch.eye(side)[:, None, :, None].expand(-1, *self.shape)
        self._along = super().forward(stripes)[:, 0, :, 0].contiguous().to(device)

    def forward(self, x: Tensor) -> Tensor:
        return self._along.T @ x @ self._along

    def backward(self, y: Tensor) -> Tensor:
        return self._along @ y @ self._along.T


def _predictor_noise(random: Random, share: float) -> Tensor:
    return MOST_NOISE * random.uniform(0.15, 1) ** 2.5 * random.chance(share)


def upscaling(scale: int, kernel: str, network: CompactNet, bank: Bank, pixels: int) -> Tasks:
    """From 8-bit pictures, of which some are noisy or were compressed. `pixels` are those measured."""
    # Without a weight on the field, its mean treats the channels alike and apart.
    operator = _DenseDownsample(48 * scale, scale, kernel, bank.device)
    field, places, jpeg = (
        FieldMean(operator, field_graph(operator), 0.0),
        bank.places(ENLARGED),
        Jpeg(bank.device),
    )
    random = Random(max(pixels // 48**2, 2), bank.device)

    def loss() -> Tensor:
        x = recoloured(bank.patches(places, random, operator.shape[-1]), random, 0.35)
        grey = random.chance(0.08)
        x = torch.where(grey, _grey(x), x)
        exact, noise, compressed = operator.forward(x), _predictor_noise(random, 0.14), random.chance(0.08)
        white = torch.randn_like(exact)
        y = exact + noise * torch.where(grey, white[:, :1], white)
        y = (
            torch.where(compressed, jpeg(y, random.uniform(55, 97), random.chance(0.75)), y) * 255
        ).round() / 255
        noise = torch.where(compressed, _rms(y - exact) * random.uniform(0.7, 1.3), noise)
        # The network is shown grey with 1 / √3 of its values in each channel, and with σ as it is.
        sigma = noise * torch.where(grey, math.sqrt(3), 1.0) / operator.norm
        return _error(network(field(y.reshape(-1, 1, 48, 48)).reshape_as(x), sigma), x)

    return {"error": (1.0, loss)}


def demosaicing(network: CompactNet, bank: Bank, pixels: int, side: int = 56) -> Tasks:
    """From mosaics of which some are noisy. The field's mean wraps around, so its rim is cut off."""
    operator = gsnr.Bayer((3, side + 2 * _RIM, side + 2 * _RIM))
    field, places = FieldMean(operator, field_graph(operator), 0.0), bank.places(MOSAICS)
    random = Random(max(pixels // side**2, 2), bank.device)

    def loss() -> Tensor:
        x = dyed(recoloured(bank.patches(places, random, operator.shape[-1]), random, 0.4), random)
        x = grainy(x, random, 0.3).clamp(0, 1)
        y, noise = operator.forward(x), _predictor_noise(random, 0.2)
        # Half of the noise is a photon counter's, which grows with the light.
        spread = (1 + random.chance(0.5) * random.uniform(0, 10) * y[:, None]).sqrt()
        y = y + (noise * spread / _rms(spread))[:, 0] * torch.randn_like(y)
        return _error(_inner(network(_inner(field(y), _RIM), noise), 1), _inner(x, _RIM + 1))

    return {"error": (1.0, loss)}
