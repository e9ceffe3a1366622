"""A model's file says how many passes of its network are worth making."""

from dataclasses import replace

import numpy as np
import pytest
from photos import photo

import gsnr
from gsnr.models.model import shipped_model


def test_a_predictor_that_needs_no_solver_gets_one_only_on_request():
    x, operator, model = photo(side=32), gsnr.Downsample((3, 32, 32), 2, "box"), shipped_model("x2-box")

    def steps(alone, **options):
        chosen = replace(model, validation=model.validation | {"alone": alone})
        return len(gsnr.restore(operator(x), operator, model=chosen, **options).history)

    assert steps(True) == steps(True, noise=0.005) == 0
    assert steps(True, steps=3) == 3
    assert min(steps(False), steps(True, denoiser="tv"), steps(True, solver="admm")) > 0


@pytest.mark.parametrize(("instrument", "count"), [(gsnr.Mask, 3), (gsnr.KSpace, 5)])
def test_a_denoiser_takes_the_steps_that_it_was_trained_for(instrument, count):
    operator = instrument((32, 32), np.random.default_rng(0).random((32, 32)) < 0.5)
    y, model = operator(photo(side=32, grey=True)), shipped_model("denoiser")

    def steps(training, **options):
        return len(gsnr.restore(y, operator, model=replace(model, training=training), **options).history)

    stated = {"solver_steps": {"local": 3, "global": 5}}
    assert (steps(stated), steps(stated, steps=7), steps({})) == (count, 7, 10)
