"""Seeded mutations of good input: a parser of ours reads each, or refuses it with a message, and soon.

GSNR_FUZZ_SECONDS=20 runs each for that long instead of a fixed, short round.
"""

import itertools
import os
import random
import struct
import time
import zlib
from pathlib import Path

import numpy as np
import pytest

from gsnr.cli.instruments.imaging import Blurring, Scaling
from gsnr.cli.instruments.kspace import CartesianScan
from gsnr.cli.instruments.tomography import Tomography
from gsnr.cli.options import modes_from
from gsnr.errors import GsnrError
from gsnr.files import Picture, read_array, read_kernel, read_picture, write_picture
from gsnr.files.cfl import write_cfl

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
SECONDS, ROUNDS, PATIENCE = float(os.environ.get("GSNR_FUZZ_SECONDS", 0)), 200, 3.0
WORDS = [
    *(bytes([byte]) for byte in b'\0\xff\n\r\t ,;:|"#%-+.()[]0159exij'),
    *(
        word.encode()
        for word in ("nan", "inf", "1e999", "1e-320", "²", "٣", "−", "65536", "4294967296", "1_0")
    ),
]
VALUES = np.random.default_rng(0).random((1, 3, 4, 5))


def mutated(data, rng):
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, word = rng.randrange(len(data) + 1), rng.choice(WORDS)
        new = rng.choice(
            [b"", word, word, rng.randbytes(1), data[at : at + 8] * 2, word * rng.choice([9, 20_000])]
        )
        data = data[:at] + new + data[at + rng.choice([0, 0, 1, 1, len(new) % 9, 4, len(data)]) :]
    return data


def fuzz(seeds, parse):
    end, read = time.monotonic() + SECONDS, 0
    for index in itertools.count():
        if index >= ROUNDS and time.monotonic() > end:
            break
        rng, start = random.Random(index), time.process_time()
        data = mutated(rng.choice(seeds), rng)
        try:
            parse(data)
            read += 1
        except GsnrError:
            pass
        except Exception as error:
            error.add_note(f"round {index}: {data[:200]}")
            raise
        assert time.process_time() - start < PATIENCE, data[:200]
    print(f"{index} inputs, {read} read")
    assert 0 < read < index


def written(path, pixels, dtype):
    write_picture(path, Picture(pixels, np.dtype(dtype)), overwrite=True)
    return path.read_bytes()


def through(path, read):
    def parse(data):
        path.write_bytes(data)
        read(path)

    return parse


def check_picture(path):
    picture = read_picture(path)
    assert picture.pixels.ndim == 4 and picture.pixels.size
    assert picture.dtype.kind != "u" or 0 <= picture.pixels.min() <= picture.pixels.max() <= 1 + 1e-6


def check_array(path):
    array = read_array(path)
    assert array.size and array.dtype.kind in "biufc"


def test_text(tmp_path):
    seeds = [
        b"1.5,2\n3,4e-1\n",
        b"PSF\r\n0,5;1,25\r\n2;3\r\n",
        b'"",a,b\n"x",1,2\n"y",3,4',
        b"# c\n1 2i\n3\t4;",
    ]
    fuzz(seeds, through(tmp_path / "a.csv", check_array))


@pytest.mark.parametrize("check", [check_array, check_picture])
def test_npy(tmp_path, check):
    path, seeds = tmp_path / "a.npy", []
    for dtype in ("u1", ">i2", "f2", "c8", "?"):
        np.save(path, np.asfortranarray(9 * VALUES[0, 0]).astype(dtype))
        seeds.append(path.read_bytes())
    fuzz(seeds, through(path, check))


def test_netpbm(tmp_path):
    path = tmp_path / "a.pnm"
    seeds = [written(path, VALUES[:, :channels], dtype) for channels in (1, 3) for dtype in ("u1", "u2")]
    fuzz([*seeds, b"P2\n# c\n2 2\n15\n1 2\n3 15\n", b"P3 1 1 4095 1 2 4095"], through(path, check_picture))


def resealed(png):
    """With every chunk's checksum right, so that the damage gets past the decoder's first test."""
    out, at = png[:8], 8
    while at + 12 <= len(png):
        end = at + 8 + int.from_bytes(png[at : at + 4])
        out, at = out + png[at:end] + struct.pack(">I", zlib.crc32(png[at + 4 : end])), end + 4
    return out


def test_png(tmp_path):
    path = tmp_path / "a.png"
    seeds = [written(path, VALUES[:, :channels], dtype) for channels in (1, 3) for dtype in ("u1", "u2")]
    fuzz(seeds, lambda data: through(path, check_picture)(resealed(data)))


def test_cfl(tmp_path):
    write_cfl(path := tmp_path / "a.cfl", VALUES, path)
    header = path.with_suffix(".hdr")
    fuzz(
        [header.read_bytes(), b"# Dimensions\n4 5 1 3\n# Command\n"],
        through(header, lambda _: check_array(path)),
    )


def check_kernel(text):
    kernel = read_kernel(text)
    assert max(kernel.shape) <= 1001 and kernel.sum() == pytest.approx(1)


OPTIONS = {
    "kernel": (["gaussian:1.6", "disc:4", "motion:15,30", "disc:1e-99"], check_kernel),
    "scale's kernel": (["box", "gaussian:1"], lambda text: Scaling(kernel=text).arrays),
    "shape": (["48x64", "4×8x8"], lambda text: Blurring(shape=text).fixed_size),
    "voxel": (["300x130x130"], lambda text: Blurring(blur="widefield", voxel=text).dimensions),
    "modes": (["10", "0.5", "auto"], modes_from),
    "angles": (["0:180:1.5", "-90:90"], lambda text: Tomography(angles=text).arrays),
    "rows": (["3", "1:5"], lambda text: Tomography(rows=text)._slices(Path("scan"), 9, 9, 9)),
    "coils": (["8"], lambda text: CartesianScan(coils=text)._count or read_array(text)),
}


@pytest.mark.parametrize("name", OPTIONS)
def test_option_strings(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    seeds, parse = OPTIONS[name]
    # No argument of a command can hold a zero byte.
    fuzz(
        [seed.encode() for seed in seeds],
        lambda data: parse(data.translate(None, b"\0").decode(errors="replace")),
    )


@pytest.mark.parametrize("seed", range(20))
def test_a_table_comes_back_in_any_dialect(tmp_path, seed):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=rng.integers(2, 6, 2)) * 10.0 ** rng.integers(-9, 9)
    delimiter, mark = [(",", "."), (";", ","), (";", "."), ("\t", ","), ("  ", "."), (", ", ".")][seed % 6]
    lines = [delimiter.join(f"{value:.16e}".replace(".", mark) for value in row) for row in table]
    (tmp_path / "a.csv").write_bytes(rng.choice(["\n", "\r\n", "\r"]).join(lines).encode())
    np.testing.assert_array_equal(read_array(tmp_path / "a.csv"), table)
