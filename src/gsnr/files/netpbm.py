"""PGM and PPM. Pillow cuts 16-bit colour to 8 bits, and decodes 12-bit grey pixel by pixel in Python."""

import re
from pathlib import Path

import numpy as np

from gsnr.files.failures import damaged
from gsnr.files.limits import check_size
from gsnr.files.picture import Picture

_HEADER = re.compile(rb"P([2356])" + rb"(?:\s|#[^\r\n]*+)+(\d+)" * 3 + rb"\s")


def read_netpbm(path: Path) -> Picture:
    data = path.read_bytes()
    header = _HEADER.match(data)
    if header is None:
        raise damaged(path, "no PGM or PPM header")
    kind, width, height, white = map(int, header.groups())
    channels = 3 if kind in (3, 6) else 1
    check_size(path, height, width, channels)
    count, dtype = height * width * channels, np.dtype(">u2" if white > 255 else "u1")
    if kind in (5, 6):
        samples = np.frombuffer(data, dtype, count, header.end())
    else:
        samples = np.array(data[header.end() :].split(), dtype)
    if not 0 < white < 2**16 or samples.max() > white:
        raise damaged(path, f"its samples do not fit the stated maximum of {white}")
    picture = Picture.from_samples(samples.reshape(1, height, width, channels), white=white)
    picture.pixels[...] *= np.iinfo(dtype).max / white
    return picture


def write_netpbm(path: Path, samples: np.ndarray, picture: Picture) -> None:
    _, height, width, channels = samples.shape
    with path.open("wb") as file:
        file.write(
            f"P{5 if channels == 1 else 6}\n{width} {height}\n{np.iinfo(samples.dtype).max}\n".encode()
        )
        file.write(samples.astype(samples.dtype.newbyteorder(">"), copy=False).data)
