import json

import numpy as np
import oracle
import pytest
from photos import photo, streak

import gsnr
from gsnr.report import analysis_page

QUICK = {"denoiser": lambda x, sigma: 0.98 * x + 0.01, "model": "none"}
RNG = np.random.default_rng(0)
GREY = (12, 16)
OPERATORS = {
    "bayer of odd size": gsnr.Bayer((3, 9, 11)),
    "lopsided blur": gsnr.Blur((3, 24, 20), streak()),
    "blur then scale": gsnr.Blurred(gsnr.Downsample(GREY, 2), streak(3)),
    "mask by the filter": gsnr.Mask((36, 36), RNG.random((36, 36)) < 0.4),
    "complex k-space": gsnr.KSpace(GREY, np.pad(np.ones((5, 6)), [(4, 3), (5, 5)])),
    "hadamard": gsnr.Hadamard((3, 8, 16), 0.2),
    "blocks": gsnr.Matrix(100 * RNG.standard_normal((4, 16)), GREY, 4),
    "no null space": gsnr.Matrix(10 * np.eye(192), GREY),
}


def strict(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


@pytest.mark.parametrize("with_pictures", [True, False])
@pytest.mark.parametrize("name", OPERATORS)
def test_every_operator_gets_a_verdict(name, with_pictures):
    operator = OPERATORS[name]
    pictures = oracle.smooth_pictures(2, operator.shape) if with_pictures else None
    analysis = gsnr.analyze(operator, pictures, graphs=["4nn"], **QUICK)
    numbers = strict(analysis.to_json())
    if name != "lopsided blur":
        matrix = oracle.matrix_of(operator, operator.shape)
        unseen = 1 - np.linalg.matrix_rank(matrix, 1e-9) / operator.space.size
        assert numbers["summary"]["unseen_share"] == pytest.approx(unseen)
    # The denoiser is linear, so its sampled constants are its true ones and the bound must hold.
    assert numbers["convergence"]["denoiser"]["lipschitz"] == {
        "value": pytest.approx(0.98, abs=1e-3),
        "basis": "sampled",
    }
    for run in numbers["convergence"]["runs"].values():
        assert (np.array(run["errors"]) <= 1.001 * np.array(run["joined"]["errors"])).all()
        assert run["joined"]["standing"] == "not refuted"
    if name in ("no null space", "complex k-space"):
        assert analysis.verdict[0] in analysis_page(analysis).replace("&#39;", "'")


def test_a_mosaic_gets_the_colour_graph_and_is_mostly_predictable():
    x = photo(side=48)
    analysis = gsnr.analyze(gsnr.Bayer(x.shape), x, graphs=["4nn", "8nn", "colour"], **QUICK)
    summary = analysis.numbers["summary"]
    assert summary["graph"] == "colour"
    assert summary["predictable_share"] > 0.9
    assert "cannot see 67%" in analysis.verdict[0]
    assert f"p = {summary['p']:,}" in analysis.verdict[2]


def test_windows_give_the_figures_of_the_whole():
    x = oracle.smooth_pictures(1, (128, 128))
    operator = gsnr.Downsample((128, 128), 4, "box")
    whole, parts = (
        gsnr.analyze(operator, x, graphs=["4nn"], window=side, **QUICK).numbers for side in (128, 64)
    )
    assert (parts["studied"]["shape"], parts["studied"]["windows"]) == ([64, 64], 4)
    for key in ("unseen_share", "predictable_share", "p_fraction"):
        assert parts["summary"][key] == pytest.approx(whole["summary"][key], abs=0.03)


def test_the_window_of_a_mask_holds_its_hole():
    known = np.ones((64, 64), bool)
    known[50:54, 3:9] = False
    summary = gsnr.analyze(gsnr.Mask(known.shape, known), window=16, **QUICK).numbers["summary"]
    assert summary["unseen_share"] == 24 / 64**2
    assert 0 < summary["p"] <= 24


def test_units_do_not_matter_and_a_given_cut_is_kept():
    operator, x = gsnr.Downsample(GREY, 2), oracle.smooth_pictures(2, GREY)
    small, large = (
        gsnr.analyze(operator, unit * x, noise=0.01 * unit, modes=30, **QUICK) for unit in (1, 2000)
    )
    assert small.verdict == large.verdict
    assert (small.numbers["summary"]["p"], small.numbers["summary"]["rule"]) == (30, "given")


def test_an_expansive_denoiser_refutes_the_guarantee():
    analysis = gsnr.analyze(gsnr.Downsample(GREY, 2), denoiser=lambda x, sigma: 3 * x)
    assert analysis.numbers["convergence"]["denoiser"]["nonexpansive"] == "refuted"
    assert analysis.verdict[-1].startswith("No recovery guarantee")
    assert "diverged" in analysis_page(analysis)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"pictures": np.zeros(GREY)}, "blank"),
        ({"pictures": np.full(GREY, np.nan)}, "NaN"),
        ({"pictures": np.ones((5, 5))}, "shape"),
        ({"graphs": "4nn"}, "list"),
        ({"modes": 145}, "only 144"),
        ({"solver": "hqs"}, "no option"),
        ({"window": 2}, "at least 8"),
    ],
)
def test_mistakes_are_named(arguments, cause):
    with pytest.raises(gsnr.InputError, match=cause):
        gsnr.analyze(gsnr.Downsample(GREY, 2), **QUICK | arguments)
