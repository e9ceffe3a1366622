"""DIP and the diffusion samplers, against Gaussians whose answers are known and against diffusers."""

import json
import math
from functools import partial

import numpy as np
import pytest
import torch
from photos import decibels, photo, streak
from torch.nn import functional

import gsnr
from gsnr.linalg.contexts import seeded
from gsnr.solvers.diffusion import DPS, MPGD, DiffPIR
from gsnr.solvers.dip import DIP
from gsnr.solvers.driver import run
from gsnr.solvers.pipelines import load_prior
from gsnr.solvers.priors import DiffusionPrior
from gsnr.training.loop import Budget, fit

MEAN, SPREAD = 0.6, 0.25  # of every pixel, on the scale 0..1
ALPHA_BARS = (1 - torch.linspace(1e-4, 0.02, 1000, dtype=torch.float64)).cumprod(0)
REAL_MODEL = "google/ddpm-cifar10-32"


def gaussian_prior(prediction="epsilon", **options):
    mean, variance = 2 * MEAN - 1, (2 * SPREAD) ** 2

    def network(z, t):
        signal, noise = math.sqrt(ALPHA_BARS[t]), math.sqrt(1 - ALPHA_BARS[t])
        clean = mean + signal * variance / (signal**2 * variance + noise**2) * (z - signal * mean)
        epsilon = (z - signal * clean) / noise
        return {"sample": clean, "epsilon": epsilon, "v_prediction": signal * epsilon - noise * clean}[
            prediction
        ]

    return DiffusionPrior(network, ALPHA_BARS, prediction, **options)


def half_known(variance):
    known = np.indices((48, 48))[1] < 24
    operator, truth = gsnr.Mask((3, 48, 48), known), torch.full((1, 3, 48, 48), 0.2, dtype=torch.float64)
    return gsnr.Problem(gsnr.Fidelity(operator, operator(truth)), None, variance), torch.zeros_like(truth)


@pytest.mark.parametrize("prediction", ["epsilon", "v_prediction", "sample"])
@pytest.mark.parametrize("sampler", [DPS, partial(MPGD, fresh=0.0), partial(DiffPIR, fresh=0.0)])
def test_unguided_samplers_draw_from_the_prior(sampler, prediction):
    sample = run(sampler(gaussian_prior(prediction), 300), *half_known(1e12)).x
    assert sample.mean().item() == pytest.approx(MEAN, abs=0.01)
    assert sample.std().item() == pytest.approx(SPREAD, rel=0.04)


@pytest.mark.parametrize(
    "sampler", [partial(DPS, guidance=6), partial(MPGD, fresh=0.0), partial(DiffPIR, fresh=0.0)]
)
def test_guidance_fits_what_is_seen_and_leaves_the_rest_to_the_prior(sampler):
    seen, unseen = run(sampler(gaussian_prior(), 200), *half_known(1e-8)).x.chunk(2, -1)
    assert (seen - 0.2).abs().max() < 0.01
    assert unseen.mean().item() == pytest.approx(MEAN, abs=0.015)
    assert unseen.std().item() == pytest.approx(SPREAD, rel=0.06)


@pytest.mark.parametrize("steps", [1, 2, 20, 999, 1000])
@pytest.mark.parametrize("last", [0.0, 0.04])
def test_levels_fall_strictly_from_the_noisiest(steps, last):
    times = [t for t, *_ in gaussian_prior().levels(steps, last)]
    assert (len(times), times[0]) == (steps, 999)
    assert times == sorted(set(times), reverse=True)
    assert times[-1] >= 0


@pytest.mark.parametrize("solver", ["dip", "dps", "diffpir", "mpgd"])
def test_zero_weights_give_the_plain_solver(solver):
    truth, operator = photo(side=16), gsnr.Downsample((3, 16, 16), 2, "box")
    options = {"solver": solver, "steps": 8, "model": "none"}
    options |= {"diffusion_model": gaussian_prior()} if solver != "dip" else {}

    def restored(**term):
        return gsnr.restore(operator(truth), operator, **options, **term).image

    plain = restored(term=False)
    np.testing.assert_allclose(restored(gamma=0, gamma_graph=0), plain, atol=1e-6)
    assert np.abs(restored() - plain).max() > 1e-4
    assert np.abs(restored(term=False, seed=1) - plain).max() > 1e-4


@pytest.mark.parametrize("solver", ["dps", "diffpir", "mpgd"])
def test_the_term_supplies_the_smoothness_that_a_white_prior_lacks(solver):
    truth, operator = photo(side=32), gsnr.Mask((3, 32, 32), np.random.default_rng(0).random((32, 32)) < 0.5)
    options = {"solver": solver, "steps": 30, "diffusion_model": gaussian_prior(), "noise": 0}
    plain, drawn = (
        gsnr.restore(operator(truth), operator, term=term, **options).image for term in (False, True)
    )
    assert decibels(drawn, truth) > decibels(plain, truth) + 1


@pytest.mark.parametrize("solver", [DIP(3), *(kind(gaussian_prior(), 3) for kind in (DPS, DiffPIR, MPGD))])
@pytest.mark.parametrize("gradients", [False, True])
def test_no_graph_or_state_leaks(solver, gradients):
    problem, start = half_known(1e-4)
    state = torch.get_rng_state()
    with torch.set_grad_enabled(gradients):
        for x in solver(problem, start):
            assert (torch.is_grad_enabled(), x.requires_grad) == (gradients, False)
        assert torch.equal(run(solver, problem, start).x, x)
    assert torch.equal(torch.get_rng_state(), state)


def test_dip_fills_holes():
    truth, known = photo(side=32), np.random.default_rng(0).random((32, 32)) < 0.5
    operator = gsnr.Mask(truth.shape, known)
    result = gsnr.restore(operator(truth), operator, solver="dip", steps=150, term=False)
    assert decibels(result.image, truth) > decibels(np.where(known, truth, truth.mean()), truth) + 6


def test_the_default_term_draws_dip_to_a_trained_prediction():
    truth, operator = photo(side=32), gsnr.Downsample((3, 32, 32), 4, "box")
    prediction = gsnr.restore(operator(truth), operator, solver="none").image
    plain, drawn = (
        gsnr.restore(operator(truth), operator, solver="dip", steps=150, term=term).image
        for term in (False, True)
    )
    assert decibels(drawn, prediction) > decibels(plain, prediction) + 3


def test_only_dip_takes_complex_pictures():
    truth = photo(side=16, grey=True) * np.exp(0.5j)
    operator = gsnr.KSpace(truth.shape, np.random.default_rng(0).random(truth.shape) < 0.7)
    assert np.iscomplexobj(gsnr.restore(operator(truth), operator, solver="dip", steps=3).image)
    with pytest.raises(gsnr.InputError, match="real pictures"):
        gsnr.restore(operator(truth), operator, solver="diffpir", diffusion_model=gaussian_prior())


def tiny_unet(diffusers, channels):
    blocks = {"down_block_types": ["DownBlock2D"] * 2, "up_block_types": ["UpBlock2D"] * 2}
    sizes = {"block_out_channels": (16, 16), "layers_per_block": 1, "norm_num_groups": 4}
    return diffusers.UNet2DModel(8, channels, channels, add_attention=False, **blocks, **sizes)


def saved_pipeline(folder, channels=3, prediction="epsilon"):
    diffusers = pytest.importorskip("diffusers")
    with seeded(0):
        schedule = diffusers.DDPMScheduler(prediction_type=prediction, clip_sample=False)
        pipeline = diffusers.DDPMPipeline(tiny_unet(diffusers, channels), schedule)
    pipeline.save_pretrained(folder)
    return pipeline


@pytest.mark.parametrize("prediction", ["epsilon", "v_prediction"])
def test_clean_estimates_are_those_of_diffusers(tmp_path, prediction):
    pipeline, t = saved_pipeline(tmp_path, prediction=prediction), 300
    z, prior = torch.randn(1, 3, 8, 8, generator=torch.Generator().manual_seed(0)), load_prior(tmp_path)
    expected = pipeline.scheduler.step(pipeline.unet(z, t).sample, t, z).pred_original_sample.detach()
    torch.testing.assert_close(prior.clean(z, t, prior.alpha_bars[t].item()), expected, atol=0.05, rtol=0)
    assert load_prior(str(tmp_path)) is prior


@pytest.mark.parametrize(("channels", "shape"), [(3, (13, 15)), (1, (3, 13, 15)), (3, (2, 13, 15))])
@pytest.mark.parametrize("solver", ["dps", "diffpir", "mpgd"])
def test_any_size_and_channels_suit_any_model(tmp_path, solver, channels, shape):
    saved_pipeline(tmp_path, channels)
    operator, truth = gsnr.Blur(shape, streak(3)), np.random.default_rng(0).random(shape)
    options = {"solver": solver, "steps": 2, "diffusion_model": tmp_path}
    with torch.inference_mode():  # as scripts do, though the samplers need gradients
        image = gsnr.restore(operator(truth), operator, **options).image
    assert (image.shape, image.dtype) == (shape, np.float64)
    assert np.isfinite(image).all()
    # An untrained model knows nothing, so only the measurements can have led here.
    other = gsnr.restore(operator(1 - truth), operator, **options).image
    assert np.vdot(operator(image - other), operator(2 * truth - 1)) > 0


def test_mistakes_name_their_remedy(tmp_path):
    saved_pipeline(tmp_path / "good")
    (tmp_path / "text").mkdir()
    (tmp_path / "text/model_index.json").write_text(json.dumps({"_class_name": "StableDiffusionPipeline"}))
    saved_pipeline(tmp_path / "cut")
    (tmp_path / "cut/unet/diffusion_pytorch_model.safetensors").write_bytes(b"cut off")
    operator = gsnr.Downsample((3, 8, 8), 2)
    for options, words in [
        ({}, "--diffusion-model"),
        ({"diffusion_model": tmp_path}, "cannot load"),
        ({"diffusion_model": tmp_path / "cut"}, "cannot load"),
        ({"diffusion_model": tmp_path / "text"}, "unconditional"),
        ({"diffusion_model": tmp_path / "good", "steps": 1001}, "at most 1000"),
    ]:
        with pytest.raises(gsnr.InputError, match=words) as caught:
            gsnr.restore(operator(photo(side=8)), operator, solver="diffpir", **options)
        assert "\n" not in str(caught.value)


def ramps(count, generator):
    """Pictures in −1..1 that are bilinear in each channel."""
    corners = 1.6 * torch.rand(count, 3, 2, 2, generator=generator) - 0.8
    return functional.interpolate(corners, size=16, mode="bilinear", align_corners=True)


def test_mpgd_in_the_latent_space_of_a_small_trained_model(tmp_path):
    diffusers = pytest.importorskip("diffusers")
    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 2, "up_block_types": ["UpDecoderBlock2D"] * 2}
    sizes = {"block_out_channels": (16, 16), "norm_num_groups": 1, "mid_block_add_attention": False}
    with seeded(0):
        coder, unet = diffusers.VQModel(scaling_factor=2.0, **blocks, **sizes), tiny_unet(diffusers, 3)
    schedule = diffusers.DDIMScheduler(prediction_type="v_prediction", clip_sample=False)

    def decoder_loss(generator):
        x = ramps(8, generator)
        return (coder.decode(functional.avg_pool2d(x, 2), force_not_quantize=True).sample - x).square().mean()

    def unet_loss(generator):
        z = coder.config.scaling_factor * functional.avg_pool2d(ramps(16, generator), 2)
        noise, t = torch.randn(z.shape, generator=generator), torch.randint(1000, (16,), generator=generator)
        velocity = schedule.get_velocity(z, noise, t)
        return (unet(schedule.add_noise(z, noise, t), t).sample - velocity).square().mean()

    fit(coder, decoder_loss, Budget(steps=80), rate=0.005)
    fit(unet, unet_loss, Budget(steps=60), rate=0.005)
    diffusers.LDMPipeline(coder, unet, schedule).save_pretrained(tmp_path)

    truth = ramps(1, torch.Generator().manual_seed(1))[0].numpy() / 2 + 0.5
    known = np.random.default_rng(0).random((16, 16)) < 0.2
    operator = gsnr.Mask(truth.shape, known)
    options = {"diffusion_model": tmp_path, "term": False, "noise": 0.001, "steps": 20}
    image = gsnr.restore(operator(truth), operator, solver="mpgd", **options).image
    flat = np.where(known, truth, truth[:, known].mean(1)[:, None, None])
    assert decibels(image, truth) > decibels(flat, truth) + 1.5
    with pytest.raises(gsnr.InputError, match="choose mpgd"):
        gsnr.restore(operator(truth), operator, solver="dps", **options)


def test_diffpir_with_a_published_model_beats_the_pseudo_inverse(monkeypatch):
    pytest.importorskip("diffusers")
    hub = pytest.importorskip("huggingface_hub")
    # The hub's client overflows on a timeout of years, which a mirror's settings may give it.
    monkeypatch.setattr(hub.constants, "HF_HUB_ETAG_TIMEOUT", min(hub.constants.HF_HUB_ETAG_TIMEOUT, 600))
    try:
        hub.hf_hub_download(REAL_MODEL, "diffusion_pytorch_model.safetensors")
    except OSError:
        pytest.skip(f"{REAL_MODEL} cannot be downloaded")
    operator, gains = gsnr.Downsample((3, 32, 32), 2, "box"), []
    for truth in (photo(name, 32, step=9, corner=(0, 8)) for name in ("chelsea", "coffee")):
        y = operator(truth)
        image = gsnr.restore(
            y, operator, solver="diffpir", diffusion_model=REAL_MODEL, term=False, noise=0
        ).image
        gains.append(decibels(image, truth) - decibels(operator.pinv(y), truth))
    assert np.mean(gains) > 1.5


def test_clean_estimates_are_clipped_to_the_stated_range(tmp_path):
    diffusers = pytest.importorskip("diffusers")
    schedule = diffusers.DDPMScheduler(clip_sample_range=2.5)
    diffusers.DDPMPipeline(tiny_unet(diffusers, 3), schedule).save_pretrained(tmp_path)
    clean = load_prior(tmp_path).clean(torch.linspace(-9, 9, 192).view(1, 3, 8, 8), 900, 1e-3)
    assert (clean.min(), clean.max()) == (-2.5, 2.5)


@pytest.mark.parametrize("factor", [None, 0.18215])
def test_latents_are_scaled_only_if_the_model_says_so(tmp_path, factor):
    diffusers = pytest.importorskip("diffusers")
    coder, config = diffusers.VQModel(block_out_channels=(32,)), tmp_path / "vqvae" / "config.json"
    diffusers.LDMPipeline(coder, tiny_unet(diffusers, 3), diffusers.DDIMScheduler()).save_pretrained(tmp_path)
    if factor is None:
        config.write_text(config.read_text().replace('"scaling_factor": 0.18215,', ""))
    z = torch.linspace(-1, 1, 192).view(1, 3, 8, 8)
    expected = coder.decode(z / (factor or 1), force_not_quantize=True).sample
    torch.testing.assert_close(load_prior(tmp_path).decoder(z), expected)
