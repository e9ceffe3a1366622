"""Matrices, kernels and masks in every container."""

import sys

import h5py
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import io, ndimage, sparse

from gsnr.errors import InputError, TooLargeError
from gsnr.files import read_array, read_kernel, read_mask, read_matrix

MATRIX = np.array([[0.5, 0, 2], [0, -3, 0]])


def save_v73(path, **variables):
    """The layout of MATLAB's `save -v7.3`: HDF5 behind a header, axes reversed, sparse as columns."""

    def stored(values):
        if np.iscomplexobj(values):
            return np.rec.fromarrays([values.real, values.imag], names="real,imag")
        return values

    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_group("#refs#")
        for name, value in variables.items():
            if sparse.issparse(value):
                node, value = file.create_group(name), value.tocsc()
                node.update(data=stored(value.data), ir=np.uint64(value.indices), jc=np.uint64(value.indptr))
                node.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
            else:
                node = file.create_dataset(name, data=stored(value.T))
            node.attrs["MATLAB_class"] = np.bytes_("double")
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


SAVERS = {
    "a.npy": np.save,
    "a.npz": lambda path, a: sparse.save_npz(path, a) if sparse.issparse(a) else np.savez(path, A=a),
    "v5.mat": lambda path, a: io.savemat(path, {"A": a, "note": "text"}),
    "v73.mat": lambda path, a: save_v73(path, A=a),
    "a.mtx": io.mmwrite,
    "a.txt": np.savetxt,
}


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("factor", [1, 1 + 2j])
def test_dense_matrix(tmp_path, name, factor):
    SAVERS[name](tmp_path / name, MATRIX * factor)
    assert_array_equal(read_matrix(tmp_path / name), MATRIX * factor, strict=True)


@pytest.mark.parametrize("name", ["a.npz", "v5.mat", "v73.mat", "a.mtx"])
@pytest.mark.parametrize("factor", [1, 1 + 2j])
def test_sparse_matrix(tmp_path, name, factor):
    SAVERS[name](tmp_path / name, sparse.csc_array(MATRIX * factor))
    assert_array_equal(read_matrix(tmp_path / name).toarray(), MATRIX * factor, strict=True)
    assert_array_equal(read_array(tmp_path / name), MATRIX * factor)


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "v5.mat", "v73.mat", "a.mtx"])
def test_cut_off_container(tmp_path, name):
    path = tmp_path / name
    SAVERS[name](path, np.random.default_rng(0).random((30, 30)))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="cut off"):
        read_matrix(path)


@pytest.mark.parametrize(
    ("name", "save"),
    [("a.npz", np.savez), ("a.mat", save_v73), ("a.mat", lambda path, **v: io.savemat(path, v))],
)
def test_several_variables(tmp_path, name, save):
    path = tmp_path / name
    save(path, A=MATRIX, y=MATRIX.T)
    assert_array_equal(read_array(f"{path}:y"), MATRIX.T)
    with pytest.raises(InputError, match=f"several arrays; choose from A, y, as in .*{name}:A"):
        read_array(path)
    with pytest.raises(InputError, match="no array named 'B'"):
        read_array(f"{path}:B")


def test_huge_sparse_matrix_is_not_made_dense(tmp_path):
    sparse.save_npz(tmp_path / "a.npz", sparse.eye_array(50_000), compressed=False)
    assert read_matrix(tmp_path / "a.npz").nnz == 50_000
    with pytest.raises(TooLargeError):
        read_array(tmp_path / "a.npz")


def test_matrix_market_from_other_programs(tmp_path):
    path = tmp_path / "a.mtx"
    header = "\ufeff%%MatrixMarket matrix coordinate real general\r\n% one, two\r\n1 2 1\r\n"
    path.write_bytes(f"{header}1 2 0.5 ".encode())
    assert_array_equal(read_array(path), [[0, 0.5]])
    path.write_bytes(f"{header}1 2 0,5".encode())
    with pytest.raises(InputError, match="decimal points"):
        read_array(path)


def test_pickle_is_not_loaded(tmp_path):
    np.savez(tmp_path / "a.npz", A=np.array([{}]))
    with pytest.raises(InputError, match="pickle"):
        read_array(tmp_path / "a.npz")


@pytest.mark.parametrize("read", [read_matrix, read_kernel, read_mask])
@pytest.mark.parametrize(("array", "cause"), [([[1, np.nan]], "NaN"), (np.ones((2, 2, 2)), "shape")])
def test_unusable_array(tmp_path, read, array, cause):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=cause):
        read(str(tmp_path / "a.npy"))


@pytest.mark.parametrize("sigma", [0.3, 1.6])
def test_gaussian_agrees_with_scipy(sigma):
    kernel = read_kernel(f"gaussian:{sigma}")
    point = np.pad([[1.0]], len(kernel) // 2)
    assert_allclose(kernel, ndimage.gaussian_filter(point, sigma, mode="constant"))


@pytest.mark.parametrize("spec", ["gaussian", "gaussian:0", "gaussian:1,6", "gaussian:nan", "gaussian:1e9"])
def test_bad_gaussian(spec):
    with pytest.raises(InputError, match=r"gaussian:1\.6"):
        read_kernel(spec)


def test_kernel_from_a_picture(tmp_path):
    grey = np.uint8([[0, 51, 255]])
    Image.fromarray(grey).convert("RGBA").save(tmp_path / "grey.png")
    assert_allclose(read_kernel(str(tmp_path / "grey.png")), [[0, 0.2, 1]])
    tifffile.imwrite(tmp_path / "signed.tif", np.int16(grey))
    assert_array_equal(read_kernel(str(tmp_path / "signed.tif")), grey)
    Image.new("RGB", (3, 3), "red").save(tmp_path / "red.png")
    with pytest.raises(InputError, match="in colour"):
        read_kernel(str(tmp_path / "red.png"))


HOLES = np.hypot(*np.ogrid[-13:27, -20:30]) < 9


def drawing(paint, background):
    return Image.fromarray(np.where(HOLES[..., None], paint, background).astype(np.uint8).squeeze())


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("bilevel.png", Image.fromarray(HOLES)),
        ("ones.png", drawing([1], [0])),
        ("white.bmp", drawing([255], [0])),
        ("blue.png", drawing([0, 0, 200], [0, 0, 0])),
        ("opaque.png", drawing([255] * 4, [0, 0, 0, 255])),
        ("layer.png", drawing([255, 0, 0, 128], [255, 255, 255, 0])),
        ("black layer.png", drawing([0, 0, 0, 255], [0, 0, 0, 0])),
        ("ringing.jpg", drawing([255], [0])),
    ],
)
def test_drawn_mask(tmp_path, name, image):
    image.save(tmp_path / name)
    assert_array_equal(read_mask(tmp_path / name), HOLES, strict=True)


@pytest.mark.parametrize("mask", [HOLES, HOLES * 255, HOLES * 1.0, HOLES * (1 + np.arange(50) % 3)])
@pytest.mark.parametrize("name", ["a.npy", "v5.mat", "a.txt"])
def test_stored_mask(tmp_path, name, mask):
    SAVERS[name](tmp_path / name, mask)
    assert_array_equal(read_mask(tmp_path / name), HOLES, strict=True)


def test_soft_edge_belongs_to_the_stroke(tmp_path):
    soft = drawing([255], [0]).reduce(3)
    soft.save(tmp_path / "a.png")
    assert_array_equal(read_mask(tmp_path / "a.png"), np.asarray(soft) > 0)


def test_doubtful_masks_are_refused(tmp_path):
    drawing([255], [0]).save(tmp_path / "lossy.jpg")
    with Image.open(tmp_path / "lossy.jpg") as image:
        image.save(tmp_path / "was_jpeg.png")
    drawing([255], [0]).reduce(3).save(tmp_path / "soft.jpg")
    drawing([240], [10]).save(tmp_path / "grey.png")
    drawing([0, 0, 0, 0], [255] * 4).save(tmp_path / "erased.png")
    Image.linear_gradient("L").save(tmp_path / "ramp.png")
    causes = {
        "was_jpeg.png": "specks",
        "soft.jpg": "blurred",
        "grey.png": "background",
        "erased.png": "transparent",
        "ramp.png": "shades",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            read_mask(tmp_path / name)


def test_without_h5py_an_hdf5_file_names_the_remedy(tmp_path, monkeypatch):
    path = tmp_path / "psf.mat"
    path.write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(InputError, match=r"needs h5py.*Python 3\.14"):
        read_array(path)
