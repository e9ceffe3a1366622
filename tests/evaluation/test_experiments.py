"""The experiments, at the least size that runs them."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scipy.ndimage
import scipy.stats
import torch
from photos import decibels, photo

import gsnr
import gsnr.evaluation.experiments
from gsnr.evaluation.experiments import EXPERIMENTS, FULL, SMALL, Study
from gsnr.evaluation.experiments.claims import Claim
from gsnr.evaluation.experiments.comparisons import COMPARISONS, SCENES_BLUR, SR
from gsnr.evaluation.experiments.measurements import _TensorMemory
from gsnr.evaluation.experiments.pictures import Pictures
from gsnr.evaluation.experiments.study import Row, climb
from gsnr.files import Picture, write_picture

PICTURES = [photo(side=(32, 40), step=4, corner=(10 * row, 10 * row)) for row in range(8)]
TINY = replace(
    SMALL,
    largest_side=32,
    tested=1,
    tuned=1,
    training_steps=1,
    batch_pixels=1,
    lip_dncnn=(4, 2),
    steps=dict.fromkeys(SMALL.steps, 2),
    timed_sides=(32, 64),
)


@pytest.fixture(scope="module")
def study():
    return Study({"main": PICTURES}, TINY)


@pytest.mark.parametrize("name", COMPARISONS)
def test_declarations_are_consistent(name):
    grid = COMPARISONS[name]
    assert all({claim.better, *claim.worse} <= grid.rows.keys() for claim in grid.claims)
    assert all(label in grid.rows and len(row) == len(grid.columns) for label, row in grid.paper.items())
    for entry in (*grid.columns.values(), *grid.rows.values()):
        steps = entry.options.get("steps")
        assert not isinstance(steps, str) or steps in SMALL.steps.keys() & FULL.steps.keys()


def figures(findings, table="results"):
    return {row[0]: list(row[1:]) for row in findings.tables[table].rows}


def test_a_comparison_tabulates_its_pictures_psnr_and_judges_by_it(study):
    findings = EXPERIMENTS["table7"](study)
    scores, truth = figures(findings), study.part(SCENES_BLUR, "test")[0].numpy()
    for label, (picture,) in findings.example.results.items():
        assert scores[label][0] == pytest.approx(decibels(np.clip(picture, 0, 1), truth), abs=1e-3)
    blurred = scipy.ndimage.gaussian_filter(truth, (0, 1, 1), mode="wrap")
    assert min(row[2] for row in scores.values()) > decibels(blurred, truth) + 3
    assert scores["NPN"][1::2] == [33.05, 32.90]
    leads = [row[2] for row in findings.tables["claims"].rows]
    rivals = ("PnP", "NPN", "our ADMM, no term")
    assert leads == pytest.approx(
        [scores["GSNR 8nn"][at] - scores[one][at] for one in rivals for at in (0, 2)]
    )


def test_a_wrong_kernel_costs_every_method(study):
    scores = figures(EXPERIMENTS["inexact"](study))
    assert [wrong < right - 0.3 for wrong, right in scores.values()] == [True] * 4


def test_deep_image_prior_is_scored_with_and_without_the_term(study):
    findings = EXPERIMENTS["dip"](study)
    truth, pictures = study.part(SR, "test")[0].numpy(), findings.example.results
    expected = {
        label: [pytest.approx(decibels(np.clip(x, 0, 1), truth), abs=1e-3)]
        for label, (x,) in pictures.items()
    }
    assert figures(findings) == expected
    assert not np.array_equal(pictures["DIP"][0], pictures["our default term"][0])


def test_random_modes_cover_their_share_and_smooth_ones_far_more(study):
    scores = figures(EXPERIMENTS["coverage"](study))
    smooth, random, *explained = np.transpose(list(scores.values()))
    np.testing.assert_allclose(random, np.array(list(scores)) / 0.9, atol=0.02)  # a tenth is measured
    assert smooth[0] > 0.5 and (np.diff([*smooth, 1]) > 0).all()
    assert np.max(explained) < 1


def test_the_memory_of_the_modes_grows_as_the_pixels_do(study):
    small, large = (row[2] * 2**30 for row in figures(EXPERIMENTS["table6"](study)).values())
    assert large / small == pytest.approx(4, rel=0.1)
    assert 1 < small / (4 * 3 * 32**2) < 30  # pictures in float32, where a dense T would be 3,072


def test_no_picture_is_both_learned_from_and_scored():
    numbered = [np.full((1, 4, 4), number / 20, np.float32) for number in range(20)]
    pictures = Pictures({"main": numbered}, tested=100, tuned=2)
    parts = [pictures.part("scenes", purpose, 4)[:, 0, 0, 0] for purpose in ("train", "tune", "test")]
    assert [len(part) for part in parts] == [13, 2, 5]
    assert (20 * torch.cat(parts)).round().tolist() == list(range(20))


def test_tuning_climbs_both_ways():
    def psnr(trial):
        return -(np.log(trial["a"] / 500) ** 2) - np.log(trial["b"] / 0.2) ** 2

    assert climb(psnr, {"a": 1, "b": 1}) == {"a": 512, "b": 0.25}


def test_tuning_never_sees_the_test_pictures(study, monkeypatch):
    seen = []

    def watched(pictures, *arguments, **options):
        seen.append(pictures)
        return gsnr.evaluate(pictures, *arguments, **options)

    monkeypatch.setattr("gsnr.evaluation.experiments.study.evaluate", watched)
    study.score(SR, Row({"method": "tv"}, {"strength": 0.02}))
    *trials, last = seen
    assert len(trials) >= 3
    assert all(torch.equal(pictures, study.part(SR, "tune")) for pictures in trials)
    assert torch.equal(last, study.part(SR, "test"))


def test_claims_can_hold_tie_or_fail():
    psnr = {name: [level, level + 5] for name, level in {"a": 30.0, "b": 29.0, "c": 30.03, "d": 31.0}.items()}
    verdicts = [Claim("", "a", worse).judge(psnr)[-1] for worse in (["b"], ["b", "c"], ["b", "d"])]
    assert verdicts == ["held", "tie", "did not hold"]
    assert [Claim("", "a", [other], 0.1).judge(psnr)[-1] for other in "bc"] == ["did not hold", "held"]


def test_a_lead_that_the_pictures_do_not_agree_on_is_a_tie():
    psnr = {"a": [31.0, 29.5, 30.4], "b": [30.0, 30.0, 30.0]}
    lead, error, verdict = Claim("", "a", ["b"]).judge(psnr)
    assert (lead, error) == pytest.approx((0.3, scipy.stats.sem([1, -0.5, 0.4])))
    assert verdict == "tie"


def test_tensor_memory_counts_what_is_alive_at_once():
    with _TensorMemory() as memory:
        kept = torch.zeros(1000)
        for _ in range(3):
            torch.ones(500).view(5, 100)
    assert memory.peak == kept.nbytes + 2000


def test_the_command_writes_resumes_and_outlives_a_failure(command, monkeypatch):
    monkeypatch.setattr(gsnr.evaluation.experiments, "SMALL", TINY)
    Path("faces").mkdir()
    for number, pixels in enumerate(PICTURES):
        write_picture(f"faces/{number}.png", Picture(pixels[None]))
    command.refuses("experiments faces -o out --only table9", "unknown experiment")
    command.refuses("experiments faces/0.png -o out", "at least 8")
    command.refuses("experiments faces -o faces", "somewhere else")
    status, out, error = command.run(
        "experiments faces -o out --only diffusion,table7 --diffusion-model faces"
    )
    assert (status, error.count("\n")) == (1, 1)
    assert sorted(path.name for path in Path("out").iterdir()) == ["table7.csv", "table7.md", "table7.png"]
    first = next(csv.DictReader(Path("out/table7.csv").read_text().splitlines()))
    assert first["wavelet (paper)"] == "30.39"
    assert first["wavelet"] in out
    assert "stand in for: other, scenes" in Path("out/table7.md").read_text()
    assert "kept" in command("experiments faces -o out --only table7")
