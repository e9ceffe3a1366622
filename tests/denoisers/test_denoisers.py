import numpy as np
import pytest
import pywt
import torch
from photos import decibels, photo
from skimage.restoration import denoise_tv_chambolle

import gsnr
from gsnr.denoisers import external
from gsnr.denoisers.wrappers import Recurrent
from gsnr.linalg.contexts import seeded
from gsnr.linalg.executor import Executor
from gsnr.models.model import shipped_model
from gsnr.networks.dncnn import LipDnCNN


def noisy(clean, sigma):
    return torch.from_numpy(
        clean + sigma * np.random.default_rng(0).normal(size=clean.shape).astype(clean.dtype)
    )


def test_tv_is_the_prox_that_scikit_image_computes():
    x = noisy(photo(side=(21, 30), grey=True).astype(float), 0.1)
    expected = denoise_tv_chambolle(x.numpy(), weight=0.07, eps=1e-12, max_num_iter=5000)
    np.testing.assert_allclose(gsnr.TV(steps=400)(x[None, None], 0.1)[0, 0], expected, atol=2e-3)


def test_colour_tv_minimises_its_stated_objective():
    x = noisy(photo(side=(9, 11)).astype(float), 0.1)[None]

    def objective(z):
        brightness = z.mean(1, keepdim=True)
        scaled = brightness + 3 * (z - brightness)
        down, across = (
            scaled.diff(dim=-2, append=scaled[..., -1:, :]),
            scaled.diff(dim=-1, append=scaled[..., -1:]),
        )
        return (z - x).square().sum() / 2 + 0.07 * ((down**2 + across**2).sum(1) + 1e-12).sqrt().sum()

    rival = x.clone().requires_grad_()
    optimiser = torch.optim.LBFGS([rival], max_iter=300, line_search_fn="strong_wolfe")
    optimiser.step(lambda: (optimiser.zero_grad(), (value := objective(rival)).backward(), value)[-1])
    assert objective(gsnr.TV(steps=1500)(x, 0.1)) <= objective(rival) + 1e-4


@pytest.mark.filterwarnings("ignore:Level value")
@pytest.mark.parametrize("side", [(45, 62), (7, 9)])
def test_wavelet_is_soft_thresholding_of_four_db8_levels(side):
    x = noisy(photo(side=side, grey=True).astype(float), 0.1)
    coarse, *details = pywt.wavedec2(x.numpy(), "db8", "symmetric", 4)
    thresholds = 0.13 * 0.55 ** np.arange(4)[::-1]
    shrunk = [
        tuple(pywt.threshold(band, threshold, "soft") for band in level)
        for level, threshold in zip(details, thresholds, strict=True)
    ]
    expected = pywt.waverec2([coarse, *shrunk], "db8", "symmetric")[: side[0], : side[1]]
    np.testing.assert_allclose(gsnr.Wavelet()(x[None, None], 0.1)[0, 0], expected, atol=1e-10)


def test_the_equivariant_wrapper_commutes_with_rotations_and_flips():
    def lopsided(x, sigma):
        return x.roll(1, -1).square() + x.roll(2, -2)

    denoise, x = gsnr.Equivariant(lopsided), noisy(np.zeros((1, 2, 5, 7)), 1.0)
    for move in (lambda z: z.rot90(1, (-2, -1)), lambda z: z.flip(-1)):
        assert not torch.allclose(lopsided(move(x), 0), move(lopsided(x, 0)))
        torch.testing.assert_close(denoise(move(x), 0), move(denoise(x, 0)))


def test_scaling_by_two_halves_a_threshold():
    x = noisy(photo(side=16)[None], 0.1)
    torch.testing.assert_close(gsnr.Scaled(gsnr.TV(), 2.0)(x, 0.1), gsnr.TV()(x, 0.05))


@pytest.mark.parametrize("channels", [1, 3, 5])
@pytest.mark.parametrize("sigma", [0.02, 0.1])
def test_the_shipped_denoiser_beats_tv_in_any_units(channels, sigma):
    clean = np.concatenate([photo(side=(61, 75)), photo(side=(61, 75), corner=(150, 60))])[None, :channels]
    x, network = noisy(clean, sigma), shipped_model("denoiser").network.cpu()
    result = network(x, sigma)
    assert decibels(result, clean) > decibels(gsnr.TV()(x, sigma), clean) + 0.3
    assert decibels((network(2000 * x - 700, 2000 * sigma) + 700) / 2000, result.numpy()) > 55


def test_tiles_leave_no_seam():
    x, network = noisy(photo(side=(150, 171))[None], 0.05), shipped_model("denoiser").network.cpu()

    def twice(executor):
        denoise = Recurrent(network, executor)
        return denoise(denoise(x, 0.05).lerp(x, 0.5), 0.03)

    whole, remembered = network(x, 0.05), twice(Executor())
    tiled = Executor(network.period, tile=48)
    assert 0 < (tiled(network)(x, 0.05) - whole).abs().max() < 2 / 255
    assert 0 < (twice(tiled) - remembered).abs().max() < 2 / 255


def test_no_layer_of_lip_dncnn_stretches_a_picture():
    with seeded(0):
        network = LipDnCNN(1, width=4, depth=3)
        for weight in network.parameters():
            weight.data += torch.randn_like(weight)
    for layer in network.eval().layers:
        inputs = layer.weight.shape[1]
        matrix = layer(torch.eye(inputs * 100).reshape(-1, inputs, 10, 10)).flatten(1)
        assert 0.85 < torch.linalg.matrix_norm(matrix, 2) <= 1.001


def test_a_denoiser_that_changes_the_shape_is_refused():
    operator = gsnr.Downsample((16, 16), 2)
    with pytest.raises(gsnr.InputError, match="shaped like its input"):
        gsnr.restore(operator(photo(side=16, grey=True)), operator, denoiser=lambda x, sigma: x[0])


@pytest.mark.parametrize("name", external.EXTERNAL)
def test_deepinv_denoisers_run_by_name_or_say_why_not(name, monkeypatch):
    import deepinv

    operator = gsnr.Downsample((3, 32, 32), 2)
    y, architecture = operator(photo(side=32)), getattr(deepinv.models, external.EXTERNAL[name])

    def offline(*arguments, **keywords):
        raise OSError("no route")

    monkeypatch.setattr(torch.hub, "load_state_dict_from_url", offline)
    with pytest.raises(gsnr.InputError, match="could not be downloaded"):
        gsnr.restore(y, operator, denoiser=name, steps=1)
    weights = {key: value * 0 for key, value in architecture(pretrained=None).state_dict().items()}
    monkeypatch.setattr(torch.hub, "load_state_dict_from_url", lambda *arguments, **keywords: weights)
    try:
        result = gsnr.restore(y, operator, denoiser=name, steps=1)
    finally:
        external._pretrained.cache_clear()
    assert result.choices["denoiser"] == name
    np.testing.assert_allclose(operator(result.image), y, atol=1e-5)
