"""A user's mistake is one line on stderr, a non-zero exit and no file."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cli.scenes import QUICK, grey, holes, kspace, photograph, save
from files.test_pictures import png_bytes

import gsnr


@pytest.fixture(autouse=True)
def inputs(command):
    save("a.png", photograph())
    save("holes.png", holes())
    np.save("y.npy", np.ones(7))
    np.save("A.npy", np.eye(8, 16))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "say how the picture was measured"),
        ("--sclae 2", "--scale"),
        ("--scale 0.5", "above 1"),
        ("--scale 1", "above 1"),
        ("--scale two", "--scale"),
        ("--scale 2 --steps 2.5", "whole number"),
        ("--scale 2 --noise -1", "at least 0"),
        ("--scale 2 --noise nan", "at least 0"),
        ("--scale 2 --noise 5", "give 0.0196"),
        ("--scale 2 --peak 255", "give 1"),
        ("--scale 2 --kernel lanczos", "bicubic"),
        ("--kernel box", "needs --scale"),
        ("--scale 2 --real", "needs --kspace"),
        ("--scale 2 --border mirror", "needs --blur"),
        ("--scale 2 --shape 8x8", "64x80, not 8x8"),
        ("--scale 2 --pixel-order column", "needs --matrix"),
        ("--scale 2 --bayer RGGB", "do not combine"),
        ("--blur gaussian:1 --hadamard 0.5", "do not combine"),
        ("--blur gaussian:1 --border wrap", "periodic"),
        ("--blur nowhere.csv", "nowhere.csv"),
        ("--bayer RGGB", "no mosaic"),
        ("--scale 2 --no-term --gamma 1", "--gamma has no effect with --no-term"),
        ("--scale 2 --solver none --steps 3", "no effect"),
        ("--scale 2 --solver dip --denoiser tv", "no effect"),
        ("--scale 2 --diffusion-model m", "no effect"),
        ("--scale 2 --solver magic", "admm"),
        ("--scale 2 --denoiser magic", "wavelet"),
        ("--scale 2 --graph magic", "4nn"),
        ("--scale 2 --modes 1.5", "a count"),
        ("--scale 2 --solver admm --step 1", "--step has no effect with --solver admm"),
        ("--scale 2 --device abacus", "cpu"),
        ("--scale 2 --model a.png", "not a gsnr model"),
        ("--scale 2 --format npy", "contradicts"),
        ("--scale 2 --error-bars bars.png", ".tif or .npy"),
        ("--scale 2 --report x.png", "two outputs"),
        ("--scale 2 --scheduler 127.0.0.1:1", "a folder"),
        ("--scale 100", "limit for scale is 64"),
    ],
)
def test_options(command, options, cause):
    command.refuses(f"restore a.png -o x.png {options}", cause)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("restor a.png", "restore"),
        ("restore a.png --scale 2", "--output"),
        ("restore b.png -o x.png --scale 2", "No such file"),
        ("restore y.npy -o x.png --matrix A.npy", "--shape"),
        ("restore y.npy -o x.png --matrix A.npy --shape 16", "HEIGHTxWIDTH"),
        ("restore y.npy -o x.png --matrix A.npy --shape 4x4", "measure (8,)"),
        ("restore y.npy -o x.npy --matrix A.npy --shape 2x2", "16 columns"),
        ("restore y.npy -o x.png --matrix A.npy --shape 5x5", "16 columns"),
        ("restore y.npy -o x.png --hadamard 0.1 --shape 50x50", "power of two"),
        ("restore y.npy -o x.png --hadamard 0.1 --shape 65536x65536", "250 megapixels"),
        ("simulate a.png -o y.png --hadamard 0.1", ".npy"),
        ("simulate a.png -o y2.npy --hadamard 0.1 --shape 64x64", "smaller"),
        ("demo -o figure.docx", ".png"),
        ("demo -o a.png", "--overwrite"),
    ],
)
def test_arguments(command, line, cause):
    command.refuses(line, cause)


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("holes.png", "never replaced"),
        ("a.png --overwrite", "never replaced"),
        ("./sub/../a.png --overwrite", "never replaced"),
        ("link.png --overwrite", "never replaced"),
        ("surrogate.png --overwrite", "never replaced"),
        ("y.npy", "--overwrite"),
        ("nowhere/x.png", "does not exist"),
        ("x.docx", ".png"),
        ("x.pgm", "3 channels"),
        ("x.png --report y.npy", "--overwrite"),
    ],
)
def test_outputs_are_refused_before_the_work(command, monkeypatch, output, cause):
    monkeypatch.setattr(gsnr.Restorer, "__init__", None)
    Path("sub").mkdir()
    Path("link.png").symlink_to("a.png")
    os.link("a.png", "surrogate.png")
    command.refuses(f"restore a.png --missing holes.png -o {output}", cause)


def test_floats_in_other_units_are_not_clipped_into_a_png(command, monkeypatch):
    monkeypatch.setattr(gsnr.Restorer, "__init__", None)
    np.save("counts.npy", 255 * grey())
    command.refuses("restore counts.npy -o x.png --scale 2", ".tif or .npy")


@pytest.mark.parametrize(
    ("psf", "cause"),
    [(np.zeros((3, 3)), "all zero"), (np.ones((41, 41)), "larger"), (np.full((3, 3), np.nan), "NaN")],
)
def test_unusable_psf(command, psf, cause):
    np.save("psf.npy", psf)
    command.refuses("restore a.png -o x.png --blur psf.npy", cause)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("options", ["--scale 2", "--missing holes.png"])
def test_nan_outside_a_mask(command, value, options):
    y = grey()
    y[tuple(np.argwhere(~holes())[0])] = value
    np.save("bad.npy", y)
    command.refuses(f"restore bad.npy -o x.npy {options}", "NaN or infinity")


@pytest.mark.parametrize(
    ("mask", "cause"),
    [(np.ones((32, 40)), "hides everything"), (holes(40, 32), "same size"), (~holes(), "invert")],
)
@pytest.mark.parametrize("filler", [0, 1, np.nan])
def test_unusable_mask(command, mask, cause, filler):
    np.save("torn.npy", np.where(holes(), filler, grey()))
    np.save("mask.npy", mask)
    command.refuses("restore torn.npy -o x.npy --missing mask.npy", cause)


def test_kspace_that_is_not_as_described(command):
    sampled = np.zeros((32, 40), bool)
    sampled[10:22] = True
    k = kspace(grey()) * sampled
    cases = (
        (np.abs(k), sampled, "complex"),
        (np.fft.ifftshift(k), np.fft.ifftshift(sampled), "fftshift"),
        (k, np.fft.ifftshift(sampled) | holes(share=0.1) & (np.arange(40) != 20), "fftshift"),
        (k, ~sampled, "invert"),
        (k[sampled], sampled, "(32, 40)"),
    )
    for y, mask, cause in cases:
        np.save("k.npy", y)
        np.save("sampled.npy", mask)
        command.refuses("restore k.npy -o x.npy --kspace sampled.npy", cause)


def test_a_step_too_long_is_refused_with_a_safe_one(command):
    command.refuses("restore a.png -o x.png --missing holes.png --solver pgd --no-term --step 3", "step")


def test_cut_off_and_inflated_files(command):
    Path("cut.png").write_bytes(Path("a.png").read_bytes()[:500])
    command.refuses("restore cut.png -o x.png --scale 2", "cut off")
    Path("huge.png").write_bytes(png_bytes(np.zeros((2, 2, 3), np.uint8), declared=(90000, 90000)))
    command.refuses("restore huge.png -o x.png --scale 2", "megapixels")
    weights = Path(gsnr.__file__).parent / "weights" / "denoiser.safetensors"
    Path("cut.safetensors").write_bytes(weights.read_bytes()[:50_000])
    command.refuses("restore a.png -o x.png --scale 2 --model cut.safetensors", "cut off")


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), "No space"),
        (KeyboardInterrupt(), "interrupted"),
        (MemoryError(), "out of memory"),
    ],
)
def test_a_failure_while_writing_spares_the_earlier_result(command, monkeypatch, failure, cause):
    def fail(descriptor):
        raise failure

    save("x.png", grey())
    monkeypatch.setattr(os, "fsync", fail)
    command.refuses(f"restore a.png -o x.png --overwrite --scale 2 {QUICK}", cause)


def test_torch_running_out_of_memory_is_one_line(command, monkeypatch):
    import torch

    monkeypatch.setattr(gsnr.Restorer, "__call__", lambda *arguments: torch.empty(2**60, dtype=torch.uint8))
    command.refuses("restore a.png -o x.png --scale 2", "out of memory")


def test_help_imports_neither_torch_nor_scipy():
    script = (
        "import sys; from gsnr.cli import app, main\n"
        "assert main(['--help']) == 0\n"
        "assert all(main([name, '--help']) == 0 for name in app if name[0] != '-')\n"
        "assert not {'torch', 'scipy'} & sys.modules.keys()"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    assert all(word in done.stdout for word in ("experiments", "--pixel-order", "MATLAB"))
