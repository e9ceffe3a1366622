from pathlib import Path

import numpy as np
import tifffile
from files.dng import write_dng
from photos import photo

from gsnr.files import read_raw


def test_error_bars_hold_in_the_developed_picture(command):
    scene, random = 0.05 + 0.8 * photo(side=(64, 80)).transpose(1, 2, 0) ** 2, np.random.default_rng(0)
    write_dng(Path("a.dng"), "RGGB", 6, scene=scene, response=lambda light: random.normal(light, 0.01))
    command("restore a.dng -o x.tif --denoise --denoiser tv --model none --error-bars bars.tif")
    truth = read_raw(Path("a.dng")).develop(np.moveaxis(scene, 2, 0)).pixels[0]
    errors = np.abs(tifffile.imread("x.tif") / 65535 - np.moveaxis(truth, 0, 2))
    assert 0.85 < (errors <= tifffile.imread("bars.tif")).mean() < 0.99
