"""The batched problems that the shipped denoiser is trained on are those that `restore` solves."""

import numpy as np
import problems
import pytest
import torch
from photos import decibels, photo, streak

import gsnr
from gsnr.linalg.kernels import transfer
from gsnr.models.model import shipped_model

SIDE = 64


def masked(x, noise):
    known = torch.from_numpy(np.random.default_rng(0).random((SIDE, SIDE)) < 0.4)
    operator = gsnr.Mask(x.shape, known)
    y = gsnr.simulate(x, operator, noise)
    return operator, y, lambda *levels: problems.masked(y[None], known[None, None].float(), *levels), 0


def blurred(x, noise):
    operator = gsnr.Blur(x.shape, streak(7), "periodic")
    y, response = gsnr.simulate(x, operator, noise), transfer(operator.kernel, SIDE, SIDE).cfloat()
    frame, margin = y[:, 4:-4, 4:-4], torch.full((1, 1, 1, 1), 4)
    operator = gsnr.Blur(frame.shape, streak(7))
    return operator, frame, lambda *levels: problems.blurred(y[None], response, margin, *levels), 4


def scanned(x, noise):
    sampled = torch.zeros(SIDE, SIDE)
    sampled[::4] = sampled[:5] = sampled[-4:] = 1
    operator, y = (
        gsnr.KSpace(x.shape, torch.fft.fftshift(sampled), True),
        sampled * torch.fft.fft2(x, norm="ortho"),
    )
    return operator, operator(x), lambda *levels: problems.scanned(y[None], sampled, True, *levels), 0


@pytest.mark.parametrize(
    ("case", "channels", "noise"),
    [(masked, 3, 0), (masked, 3, 0.03), (blurred, 3, 0.01), (blurred, 1, 0.01), (scanned, 1, 0)],
)
def test_training_solves_what_restoring_solves(case, channels, noise):
    x = torch.as_tensor(photo(side=SIDE))[:channels].float()
    operator, y, problem, rim = case(x, noise)
    restorer = gsnr.Restorer(operator, noise=noise, peak=1, steps=6)
    levels = restorer.prepare(y).levels
    problem = problem(*(torch.full((1, 1, 1, 1), level) for level in (noise, levels.contrast)))
    frame = (..., *[slice(rim, SIDE - rim)] * 2)
    batched, restored = (
        problems.unrolled(shipped_model("denoiser").network, problem, 6)[0][frame],
        restorer(y).image,
    )
    batched, restored, x = (each.numpy() for each in (batched, restored, x))
    assert decibels(batched, restored) > decibels(restored, x[frame]) + 9
