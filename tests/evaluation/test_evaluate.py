"""`gsnr.evaluate`, and its tables."""

import csv
import io
import json

import numpy as np
import pytest
import skimage.metrics
import torch
from photos import photo, streak

import gsnr
from gsnr.evaluation.methods import METHODS
from gsnr.evaluation.rivals.end_to_end import END_TO_END
from gsnr.evaluation.table import Table
from gsnr.evaluation.training import SUBSPACES, Training

BOX = gsnr.Downsample((3, 24, 24), 2, "box")
TRUTHS = [photo(side=24), photo("coffee", 24)]
EXAMPLES = [photo("chelsea", 24, corner=(20 * row, 40)) for row in range(6)]
RIVALS = (*SUBSPACES, *END_TO_END)


def brief_training(pictures=EXAMPLES):
    return Training(pictures, steps=2, batch_pixels=1)


def test_scores_are_those_of_restore_by_scikit_image():
    evaluation = gsnr.evaluate(TRUTHS, BOX, noise=0.02, seed=3)
    assert list(evaluation.results) == ["pinv", "pnp", "no-term", "gsnr"]
    y = gsnr.simulate(TRUTHS[1], BOX, 0.02, seed=4)
    images = {"gsnr": {}, "no-term": {"term": False}, "pnp": {"term": False, "model": "none"}}
    images = {name: gsnr.restore(y, BOX, noise=0.02, **options).image for name, options in images.items()}
    for score in (score for score in evaluation.scores if score.picture == "2"):
        image = images.get(score.method, BOX.pinv(y)).clip(0, 1)
        psnr = skimage.metrics.peak_signal_noise_ratio(TRUTHS[1], image, data_range=1)
        assert (score.psnr, score.ssim) == pytest.approx((psnr, gsnr.ssim(image, TRUTHS[1])), abs=1e-3)
        assert score.seconds > 0


def test_every_method_that_needs_no_download_runs():
    names = [name for name in METHODS if not name.startswith(("dps", "diffpir", "mpgd"))]
    evaluation = gsnr.evaluate(TRUTHS[:1], BOX, names, training=brief_training(), steps=2)
    assert [row[0] for row in evaluation.table().rows] == names
    assert all(5 < score.psnr < 60 for score in evaluation.scores)


INSTRUMENTS = {
    "mosaic": gsnr.Bayer((3, 24, 24), "GBRG"),
    "blur": gsnr.Blur((3, 24, 24), streak(5), threshold=0.3),
    "mask": gsnr.Mask((24, 24), np.random.default_rng(0).random((24, 24)) < 0.5),
    "k-space": gsnr.KSpace((24, 24), np.random.default_rng(0).random((24, 24)) < 0.5, real=True),
}


@pytest.mark.parametrize("name", INSTRUMENTS)
def test_rivals_survive_saving_on_other_instruments(name, tmp_path):
    operator = INSTRUMENTS[name]
    truth, *examples = [x if operator.space.channels == 3 else x[0] for x in (TRUTHS[0], *EXAMPLES)]
    training, options = brief_training(examples), {"noise": 0.03, "steps": 2, "device": "cpu"}
    fresh = gsnr.evaluate(truth, operator, RIVALS, training=training, **options)
    paths = {model.kind: tmp_path / f"{model.kind}.safetensors" for model in training.models.values()}
    for model in training.models.values():
        model.save(paths[model.kind])
    saved = gsnr.evaluate(truth, operator, paths, **options)
    for rival in RIVALS:
        torch.testing.assert_close(saved.results[rival], fresh.results[rival])
    with pytest.raises(gsnr.InputError, match="was trained for"):
        gsnr.evaluate(TRUTHS, BOX, paths)


def test_results_follow_the_pictures_units():
    training, methods = brief_training(), ["dnsn", "npn", "gsnr"]
    truth = TRUTHS[0] / TRUTHS[0].max()
    small, large = (
        gsnr.evaluate(unit * truth, BOX, methods, training=training, steps=3) for unit in (1, 2000)
    )
    assert large.peak == pytest.approx(2000)
    assert [large.mean(name) for name in methods] == pytest.approx(
        [small.mean(name) for name in methods], abs=0.02
    )


def test_own_methods_sizes_and_instruments():
    def spoiler(y, operator):
        return operator.pinv(y.zero_())

    pictures, seen = {"wide": photo(side=(16, 32)), "grey": photo(side=16, grey=True)}, []
    methods = {"mine": spoiler, "pinv": "pinv", "one step": {"method": "tv", "steps": 1}, "tv": "tv"}
    scores = gsnr.evaluate(pictures, lambda shape: gsnr.Downsample(shape, 2), methods, progress=seen.append)
    assert scores.mean("mine") + 5 < scores.mean("pinv")
    assert scores.mean("one step") != scores.mean("tv")
    assert (seen == sorted(seen), seen[-1]) == (True, 1)
    other = gsnr.Downsample(BOX.shape, 2, "bicubic")
    result = gsnr.evaluate(TRUTHS, BOX, "pinv", true_operator=other).results["pinv"][0]
    np.testing.assert_allclose(result, BOX.pinv(other(TRUTHS[0])), atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"methods": ["gsnrr"]}, "unknown method"),
        ({"methods": []}, "no methods"),
        ({"methods": ["tv", "tv"]}, "same name"),
        ({"methods": ["dnsn"]}, "training pictures"),
        ({"methods": ["ilo"]}, "a generator"),
        ({"methods": ["dps"]}, "diffusion model"),
        ({"methods": ["npn"], "modes": 30}, "fraction"),
        ({"stpes": 3}, "did you mean"),
        ({"pictures": []}, "no pictures"),
        ({"pictures": [TRUTHS[0].T]}, "channels first"),
        ({"pictures": [TRUTHS[0] - 0.5]}, "rescale"),
        ({"pictures": [TRUTHS[0] * np.nan]}, "NaN"),
    ],
)
def test_mistakes(arguments, words):
    with pytest.raises(gsnr.InputError, match=words):
        gsnr.evaluate(**{"pictures": TRUTHS, "operator": BOX} | arguments)


def test_users_text_stays_text():
    names = ["=1+1", "a|b <i>*c*</i>\n[d](e)", '-2,"é"']
    table = Table({"name": "", "PSNR": ".1f"}, list(zip(names, [-1.0, np.inf, None], strict=True)))
    cells = list(csv.reader(io.StringIO(table.as_csv())))[1:]
    assert cells == [["'=1+1", "-1.0"], [names[1], "inf"], ["'" + names[2], ""]]
    assert json.loads(table.as_json())[1] == {"name": names[1], "PSNR": None}
    assert table.as_markdown().splitlines()[3] == r"| a\|b \<i\>\*c\*\</i\> \[d\](e) | inf |"
