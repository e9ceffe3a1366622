"""Users' files in and out: pictures, camera RAW, kernels, masks and matrices. NumPy only."""

from gsnr.files.alpha import bled, has_outline, with_restored_alpha
from gsnr.files.arrays import file_of, read_array, read_matrix
from gsnr.files.atomic import CheckedFile, atomic_output, check_destination, write_bytes
from gsnr.files.fits import FITS_SUFFIXES, is_fits
from gsnr.files.folders import list_inputs
from gsnr.files.jpeg import Quantisation
from gsnr.files.kernel import read_kernel
from gsnr.files.limits import MAX_PIXELS, MAX_SAMPLES, check_size
from gsnr.files.mask import read_mask
from gsnr.files.metadata import Metadata
from gsnr.files.picture import Picture
from gsnr.files.psf import clean_psf
from gsnr.files.raw import RAW_SUFFIXES, Raw, is_raw, read_raw
from gsnr.files.reader import PICTURE_SUFFIXES, read_picture
from gsnr.files.tiff_sets import members
from gsnr.files.widening import as_float, count_clipped, widened
from gsnr.files.writer import WRITABLE_SUFFIXES, check_writable, encode_picture, write_picture
