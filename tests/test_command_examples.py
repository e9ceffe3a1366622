"""Every command line in the manual runs on small files, and gives the values that it should."""

import csv
import json
import re
import shlex
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import oracle
import pytest
import scipy.io
import stacks
import tifffile
import tomograms
from cli.scenes import PSF, QUICK, grey, holes, kspace, mosaic, photograph, psnr, save
from evaluation.test_experiments import TINY
from files.dng import write_dng
from manual import PAGES, blocks, commands
from PIL import Image
from scipy import ndimage
from skimage.transform import radon
from solvers.test_generative import gaussian_prior

import gsnr
from gsnr.cli import app
from gsnr.cli.instruments.base import flag
from gsnr.cli.options import instrument_of, typed
from gsnr.files import Picture, file_of, is_fits, is_raw, read_picture, write_picture
from gsnr.models.model import shipped_predictor
from gsnr.report.evidence import unrestored
from gsnr.training import examples

SIDE = 32
LINES = dict.fromkeys(
    shlex.join(shlex.split(line, comments=True))
    for text in PAGES.values()
    for _, worked, code in blocks(text)
    for line in commands(code)
    if not worked and line != "demo"  # those run with their pages, and this in test_install.py
)
SHORTER = {
    r"(--train .*)--minutes \d+": r"\1--train-steps 1",
    r"--shape 512x512": "--shape 12x12",
    r"0:120:0\.2": "0:120:10",
    r"--shape 32x64x64": "--shape 8x16x16",
    r"--only .*": "",
}


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    sizes = {kind: (side, 1) for kind, (side, _) in examples.PATCHES.items()}
    monkeypatch.setattr(examples, "PATCHES", sizes)


def lines_of(name):
    return pytest.mark.parametrize("line", [line for line in LINES if line.split()[0] == name])


def parsed(line, more=""):
    """The words of a shorter run, their arguments, and the instrument. The line itself must parse too."""
    app.parse_args(shlex.split(line), exit_on_error=False)
    for long, short in SHORTER.items():
        line = re.sub(long, short, line)
    _, bound, _ = app.parse_args(words := shlex.split(f"{line} {more}"), exit_on_error=False)
    bound.apply_defaults()
    given = bound.arguments
    return words, given, "measuring" in given and instrument_of(given["measuring"], False, True)


def save_array(spec, array):
    path = file_of(spec)
    writers = {
        ".npy": np.save,
        ".mat": lambda path, array: scipy.io.savemat(path, {spec.partition(":")[2] or "data": array}),
        ".png": lambda path, array: save(path, array / array.max()),
        ".fits": lambda path, array: write_picture(path, Picture(array[None, None])),
        ".tif": lambda path, array: tifffile.imwrite(path, np.float32(array), photometric="minisblack"),
    }
    writers.get(path.suffix, lambda path, array: np.savetxt(path, array, delimiter=","))(path, array)


def make_instrument(instrument):
    """The files that the options name. Returns a true picture of a size that suits them."""
    block = int(getattr(instrument, "block", None) or 0)
    size = instrument.fixed_size if instrument.shape else (SIDE, SIDE)
    pixels = block**2 or size[0] * size[1]
    rows = np.abs(np.arange(size[0]) - size[0] // 2)[:, None]
    arrays = {
        "angles": lambda: np.arange(0, 180, 12.0),
        "blur": lambda: stacks.PSF if "3d" in instrument.blur else PSF,
        "kernel": lambda: PSF,
        "missing": lambda: holes(*size),
        "kspace": lambda: (rows < 4) | holes(*size),
        "trajectory": lambda: np.random.default_rng(0).normal(0, 0.15, (pixels, 2)).clip(-0.5, 0.5),
        "matrix": lambda: np.random.default_rng(0).standard_normal((pixels // 10, pixels)),
    }
    for name, make in arrays.items():
        if (spec := getattr(instrument, name, None)) and "." in spec and ":" not in spec:
            save_array(spec, make())
    if instrument.kind == "angles":
        return 5 * ndimage.gaussian_filter(tomograms.phantom(SIDE), 0.7)
    if instrument.dimensions == 3:
        return stacks.specimen((6, 24, 24), 1)
    return grey(*size) if instrument.encodes else photograph(*size)


def save_truths(folder, count, in_colour=True, side=16):
    folder.mkdir()
    truths = [np.roll(photograph(64, 64), (7 * n, 5 * n), (0, 1))[:side, :side] for n in range(count)]
    for number, truth in enumerate(truths):
        save(folder / f"{number}.png", truth if in_colour else truth.mean(-1))


def first_in(path):
    return min(path.glob("[!.]*")) if path.is_dir() else path


def values(path):
    """Where the 8-bit truth has its white at 1. FITS keeps its counts."""
    return abs(read_picture(path := first_in(path)).pixels).squeeze() / (255 if is_fits(path) else 1)


def test_every_line_is_tested():
    names = {"restore", "simulate", "demo", "train", "evaluate", "analyze", "experiments"}
    assert {line.split()[0] for line in LINES} == names


def measure(command, given, instrument):
    """Make the source that a line restores. Returns the truth, and an error that restoring must beat."""
    source, truth = given["source"], make_instrument(instrument)
    if is_raw(source):
        write_dng(source, "RGGB", scene=np.dstack([grey() ** 2.2] * 3))
        return np.stack([grey()] * 3), 0.04
    if source.suffix == ".h5":
        tomograms.write_scan(source)
        return np.stack([tomograms.phantom(), tomograms.phantom() / 2]), 0.1 * tomograms.phantom().std()
    if not source.suffix:
        source.mkdir()
        source /= "a.png"
    if instrument.dimensions == 3:
        save_array("truth.tif", truth)
    else:
        save("truth.tif", truth)
    truth, options = values(Path("truth.tif")), typed(given["measuring"])
    # A picture this small shows no PSF, so auto has to leave a sharp one as it is.
    if options.get("blur") == "auto":
        save(source, np.moveaxis(truth, 0, -1))
        return values(source), 1e-6
    options = {name: value for name, value in options.items() if value != "auto"}
    options |= {"noise": 0.05} if instrument.denoise else {}
    words = [f"{flag(name)}={value}".removesuffix("=True") for name, value in options.items()]
    command(["simulate", "truth.tif", "-o", str(source), *words])
    if instrument.offset:
        truth = truth + instrument.offset / 255
    found, pages, _ = instrument.load(source)
    operator = found.operator(found.shape_behind(pages.shape[1:]))
    plain = unrestored(operator.measurements(pages.reshape(operator.measured_shape))[0], operator)[0]
    plain = plain.abs().numpy().squeeze() / (255 if is_fits(source) else 1)
    return truth, 0.95 * np.sqrt(np.mean((plain - truth) ** 2))


@lines_of("restore")
def test_restoring_comes_closer_to_the_truth(command, line, monkeypatch):
    words, given, instrument = parsed(line)
    truth, limit = measure(command, given, instrument)
    if "--diffusion-model" in words:  # white noise of the right mean stands in for the download
        monkeypatch.setattr("gsnr.restoration.assembly.load_prior", lambda *_, **__: gaussian_prior())
    if re.search(r"--model \S+\.", line):
        shipped_predictor(instrument.operator(truth.shape), 0.0).save(given["solving"].model)
    with ExitStack() as stack:
        if given["scheduler"]:
            from distributed import LocalCluster

            ours = LocalCluster(
                n_workers=1, threads_per_worker=1, processes=False, dashboard_address=None, protocol="inproc"
            )
            words[words.index("--scheduler") + 1] = stack.enter_context(ours).scheduler_address
        command(words)
    result = values(given["output"]) / (255 if given["floats"] else 1)
    assert result.shape == truth.shape
    assert np.sqrt(np.mean((result - truth) ** 2)) < limit
    if given["error_bars"]:
        assert 0.5 < np.mean(abs(result - truth) <= values(given["error_bars"])) < 1
    if given["save_psf"]:
        assert tifffile.imread(given["save_psf"]).sum() == pytest.approx(1)
    if given["report"]:
        assert f"<h1>{given['source']}</h1>" in given["report"].read_text("utf-8")


@lines_of("simulate")
def test_simulating_agrees_with_other_libraries(command, line):
    words, given, instrument = parsed(line)
    source, truth = given["source"], np.rint(255 * make_instrument(instrument)) / 255
    if not source.suffix:
        source.mkdir()
        source /= "a.png"
    save(source, truth)
    command(words)
    output = first_in(given["output"])
    if instrument.kind == "scale":
        small = np.asarray(Image.open(source).resize((round(SIDE / instrument.scale),) * 2))
        errors = (np.asarray(Image.open(output)) - np.float64(small))[2:-2, 2:-2] / 255
    elif instrument.kind == "bayer":
        errors = np.load(output) - mosaic(truth, instrument.bayer)
    elif instrument.kind == "hadamard":
        y = np.load(output).ravel()
        errors = (
            y
            - oracle.hadamard(truth.shape, round(instrument.hadamard * truth.size), "sequency")
            @ truth.ravel()
        )
    elif instrument.kind == "angles":
        errors = np.load(output) - radon(truth, instrument.arrays["angles"]).T
    else:
        maps = gsnr.Coils(gsnr.KSpace(truth.shape, np.ones(truth.shape)), int(instrument.coils)).maps[0]
        expected = kspace(np.moveaxis(maps.numpy() * truth, 0, -1))
        k = np.fromfile(output, np.complex64).reshape(expected.shape, order="F")
        errors = (k - expected)[np.load(instrument.kspace)].real
    assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(instrument.noise or 0, rel=0.35, abs=1e-5)


@lines_of("demo")
def test_the_demo_gains(command, line):
    words, given, _ = parsed(line, QUICK)
    ((before, after),) = re.findall(r"([\d.]+) dB -> ([\d.]+) dB", command(words))
    assert float(after) > float(before)
    assert np.asarray(Image.open(given["output"])).std() > 30


@lines_of("train")
def test_training_gives_a_model_for_that_instrument(command, line):
    words, given, instrument = parsed(line, "--epochs 1")
    save_truths(given["pictures"], 4, not instrument.encodes)
    said, model = command(words), gsnr.Model.load(given["output"])
    truth = instrument.crop(read_picture(given["pictures"] / "0.png").pixels[0])
    operator = instrument.operator(truth.shape)
    assert model.operator == operator.settings()
    assert f"{model.validation['psnr']:.2f} dB with it" in said
    y = operator(truth)
    plain = unrestored(operator.measurements(y)[0], operator)[0][0].numpy()
    assert psnr(gsnr.restore(y, operator, model=model).image, truth) > psnr(plain, truth)


@lines_of("evaluate")
def test_evaluating_scores_the_pseudo_inverse_and_beats_it(command, line):
    words, given, instrument = parsed(line, "" if " -o " in line else "-o scores.csv")
    save_truths(given["pictures"], 1, not instrument.encodes, 16 if given["train"] else SIDE)
    if given["train"]:
        save_truths(given["train"], 5)
        (given["train"] / "0.png").unlink()  # the one that is scored
    command(words)
    scores = {row["method"]: float(row["PSNR"]) for row in csv.DictReader(given["output"].open())}
    truth = instrument.crop(read_picture(given["pictures"] / "0.png").pixels[0])
    operator = instrument.operator(truth.shape)
    plain = psnr(operator.pinv(gsnr.simulate(truth, operator, instrument.noise or 0)).clip(0, 1), truth)
    assert scores.pop("pinv", plain) == pytest.approx(plain, abs=1 if instrument.noise else 0.01)
    assert len(scores) >= 3
    assert min(scores.values()) > plain - 3
    assert max(scores.values()) > plain


@lines_of("analyze")
def test_analysing_finds_the_unseen_share(command, line):
    words, given, instrument = parsed(line, "--denoiser tv --model none --graph 4nn")
    if given["pictures"]:
        save_truths(given["pictures"], 1)
    command(words)
    unseen = json.loads(given["output"].with_suffix(".json").read_text())["summary"]["unseen_share"]
    # A third of the directions are not scanned, and a widefield lens passes little of a stack.
    bounds = {"scale": (15 / 16,) * 2, "bayer": (2 / 3,) * 2, "angles": (0.2, 0.6), "blur": (0.5, 1)}
    least, most = bounds[instrument.kind]
    assert least - 1e-9 < unseen < most + 1e-9


@lines_of("experiments")
def test_smooth_modes_cover_more_than_random_ones(command, line, monkeypatch):
    monkeypatch.setattr("gsnr.evaluation.experiments.SMALL", TINY)
    words, given, _ = parsed(line, "--only coverage")
    for name in ("pictures", "scenes", "other", "cifar", "sar"):
        if given[name]:
            save_truths(given[name], 8)
    command(words)
    for row in csv.DictReader((given["output"] / "coverage.csv").open(encoding="utf-8")):
        assert float(row["coverage, NPN"]) == pytest.approx(float(row["p / n"]) / 0.9, abs=0.06)
        assert float(row["coverage, 8nn"]) > float(row["coverage, NPN"]) + 0.2
