"""Tensors that live on a GPU, through the public functions. The CPU's answer is the oracle."""

import numpy as np
import pytest
import torch
from photos import decibels, photo, streak

import gsnr
from gsnr.diagnostics.coverage import coverage, empirical_variances
from gsnr.modes.spectrum import Spectrum

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

SHAPE = (3, 32, 32)
RANDOM = torch.Generator().manual_seed(0)
PICTURES = torch.stack([torch.from_numpy(photo(side=32, corner=(20 * row, 70))) for row in range(6)])
NOISY = PICTURES + 0.01 * torch.randn(PICTURES.shape, generator=RANDOM)
KNOWN = torch.rand(SHAPE[1:], generator=RANDOM) < 0.6
ROWS = torch.randn(24, 64, generator=RANDOM)
PSF = torch.from_numpy(streak(5) / streak(5).sum()).float()
HALVING = gsnr.Downsample(SHAPE, 2)


def deepinv_blur(device):
    import deepinv

    physics = deepinv.physics.Blur(PSF[None, None], padding="circular", device=device)
    return gsnr.as_operator(physics, SHAPE)


def own_convolution(device):
    kernel = PSF.to(device).expand(3, 1, -1, -1)
    return gsnr.Function(lambda x: torch.nn.functional.conv2d(x, kernel, stride=2, groups=3), SHAPE)


OPERATORS = {
    "x2": lambda device: HALVING,
    "own kernel": lambda device: gsnr.Downsample(SHAPE, 2, PSF[1:, 1:].to(device)),
    "blur": lambda device: gsnr.Blur(SHAPE, PSF.to(device)),
    "blurred mosaic": lambda device: gsnr.Blurred(gsnr.Bayer(SHAPE), PSF.to(device)),
    "mask": lambda device: gsnr.Mask(SHAPE, KNOWN.to(device)),
    "k-space": lambda device: gsnr.KSpace(SHAPE, KNOWN.to(device)),
    "matrix": lambda device: gsnr.Matrix(ROWS.to(device), SHAPE, 8),
    "deepinv": deepinv_blur,
    "function": own_convolution,
}


@pytest.mark.parametrize("denoiser", ["auto", "tv", "wavelet"])
@pytest.mark.parametrize("name", OPERATORS)
def test_an_instrument_made_of_gpu_tensors_restores_as_on_the_cpu(name, denoiser):
    def restored(device):
        operator = OPERATORS[name](device)
        y = gsnr.simulate(PICTURES[0].to(device), operator, noise=0.01)
        return gsnr.restore(y, operator, denoiser=denoiser, steps=3).image

    image = restored("cuda")
    assert image.is_cuda
    assert decibels(image.cpu(), restored("cpu").numpy()) > 45


@pytest.mark.parametrize("denoiser", [gsnr.TV(), gsnr.Wavelet(), gsnr.Equivariant(gsnr.Wavelet())])
def test_classic_denoisers_keep_single_precision(denoiser):
    torch.testing.assert_close(denoiser(NOISY.cuda(), 0.01).cpu(), denoiser(NOISY, 0.01), atol=2e-5, rtol=0)


@pytest.mark.parametrize("score", [gsnr.psnr, gsnr.ssim])
def test_scores_keep_single_precision_and_take_any_mix_of_devices(score):
    for estimate, truth in ((NOISY.cuda(), PICTURES), (NOISY.numpy(), PICTURES.cuda())):
        assert score(estimate, truth) == pytest.approx(score(NOISY, PICTURES), rel=2e-5)


def test_error_bars():
    on_gpu, on_cpu = (
        gsnr.restore(HALVING(x), HALVING, error_bars=True).error_bars for x in (PICTURES.cuda(), PICTURES)
    )
    assert on_gpu.is_cuda
    assert (on_gpu.cpu() / on_cpu - 1).abs().median() < 0.02


def test_a_model_trained_on_the_gpu_serves_the_cpu_before_and_after_saving(tmp_path):
    model = gsnr.train(PICTURES.cuda(), HALVING, steps=2, batch_pixels=2048)
    model.save(tmp_path / "model.safetensors")
    y = HALVING(PICTURES[0])
    expected = gsnr.restore(y.cuda(), HALVING, model=model).image.cpu().numpy()
    for given in (model, tmp_path / "model.safetensors"):
        assert decibels(gsnr.restore(y, HALVING, model=given).image, expected) > 45


def test_evaluate():
    on_gpu, on_cpu = (
        gsnr.evaluate(PICTURES[:2].to(device), HALVING, ["gsnr"], device=device) for device in ("cuda", "cpu")
    )
    assert on_gpu.mean("gsnr") == pytest.approx(on_cpu.mean("gsnr"), abs=0.05)


def test_analyze():
    on_gpu, on_cpu = (
        gsnr.analyze(HALVING, x, graphs=["4nn"]).numbers["summary"] for x in (PICTURES.cuda(), PICTURES)
    )
    for name in ("unseen_variance_share", "predictable_share", "p"):
        assert on_gpu[name] == pytest.approx(on_cpu[name], rel=0.02)


def test_coverage():
    spectrum = Spectrum(HALVING, "4nn")
    on_gpu, on_cpu = (
        coverage(spectrum, empirical_variances(spectrum, x), 100) for x in (PICTURES.cuda(), PICTURES)
    )
    assert on_gpu == pytest.approx(on_cpu, rel=1e-4)


def test_graphs_from_gpu_tensors():
    small, operator = PICTURES[:, 0, :8, :8], gsnr.Downsample((8, 8), 2, "box")
    on_gpu, on_cpu = (gsnr.learn_graph(x, operator, kind="circulant", steps=3) for x in (small.cuda(), small))
    np.testing.assert_allclose(on_gpu.coverage, on_cpu.coverage, atol=1e-5)
    laplacian = ROWS.T @ ROWS
    on_gpu, on_cpu = (gsnr.null_modes(operator, matrix, 5) for matrix in (laplacian.cuda(), laplacian))
    np.testing.assert_allclose(on_gpu.eigenvalues, on_cpu.eigenvalues, atol=1e-5)


def test_the_term_for_deepinv():
    on_gpu, on_cpu = (gsnr.to_deepinv(HALVING(x[:1]), HALVING) for x in (PICTURES.cuda(), PICTURES))
    gradient, expected = (
        job.physics.A_adjoint(job.physics.A(NOISY[:1].to(job.y)) - job.y) for job in (on_gpu, on_cpu)
    )
    assert gradient.is_cuda and on_gpu.init[0].is_cuda
    assert decibels(gradient.cpu(), expected.numpy()) > 55
