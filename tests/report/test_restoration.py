import base64
import io
import re

import numpy as np
import oracle
import pytest
import torch
from photos import streak
from PIL import Image

import gsnr
from gsnr.report import restoration_page
from gsnr.report.restoration import split

RNG = np.random.default_rng(0)
SHAPE = (12, 16)
OPERATORS = {
    "scale": gsnr.Downsample((3, *SHAPE), 2),
    "bayer": gsnr.Bayer(SHAPE),
    "five channels": gsnr.Mask((5, *SHAPE), RNG.random(SHAPE) < 0.5),
    "kspace": gsnr.KSpace(SHAPE, RNG.random(SHAPE) < 0.5),
    "matrix": gsnr.Matrix(RNG.standard_normal((20, 192)), SHAPE),
    "blur": gsnr.Blur(SHAPE, streak(5)),
    "blurred mosaic": gsnr.Blurred(gsnr.Bayer(SHAPE), streak(3)),
}


def pictures_in(page):
    return [
        Image.open(io.BytesIO(base64.b64decode(data))) for data in re.findall(r'png;base64,([^"]+)', page)
    ]


@pytest.mark.parametrize("name", OPERATORS)
def test_the_inferred_part_is_what_the_instrument_hardly_sees(name):
    operator = OPERATORS[name]
    x = operator.space.batch(oracle.smooth_pictures(1, operator.shape))[0]
    parts = split(x, operator, 0.01)
    torch.testing.assert_close(parts.measured + parts.inferred, x)
    assert parts.inferred.norm() > 0
    assert operator(parts.inferred).norm() < (1e-9 if operator.direct else 0.3) * parts.inferred.norm()
    result = gsnr.Result(x[0].numpy(), "completed", sensor=gsnr.Sensor(noise=0.01))
    page = restoration_page("a.png", operator(x)[0], operator, result)
    assert len(pictures_in(page)) == 3 + (name != "matrix")
    assert "Error bars" not in page


def test_the_page_shows_the_result_and_keeps_text_as_text():
    operator, text = OPERATORS["scale"], '"></title><script>alert(1)</script>{{ 7 * 7 }}'
    x = oracle.smooth_pictures(1, operator.shape)[0]
    result = gsnr.Result(x, "completed", choices={"predictor": text}, error_bars=x / 10)
    page = restoration_page(text, operator(x), operator, result)
    np.testing.assert_allclose(np.moveaxis(np.array(pictures_in(page)[0]), -1, 0) / 255, x, atol=0.51 / 255)
    assert "Error bars" in page
    assert "<script" not in page
    assert page.count("&lt;script&gt;alert(1)&lt;/script&gt;{{ 7 * 7 }}") == 3
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)', page))


def test_a_black_picture_gets_a_page():
    operator = OPERATORS["blur"]
    result = gsnr.restore(np.zeros(SHAPE), operator)
    assert not np.any(pictures_in(restoration_page("black", np.zeros(SHAPE), operator, result))[0])


def test_a_large_picture_is_reduced_and_split_in_its_middle():
    operator = gsnr.Downsample((600, 2000), 2, "box")
    x = np.add.outer(np.arange(600), np.arange(2000)).astype(np.float32)
    page = restoration_page("large", operator(x), operator, gsnr.Result(x, "completed", error_bars=x))
    assert max(max(picture.size) for picture in pictures_in(page)) <= 900
    assert "The middle 512 × 512 pixels" in page
