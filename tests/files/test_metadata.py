"""What a file says beside its pixels comes back, as other readers see it."""

import io
import struct
import zlib
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms, PngImagePlugin
from PIL.ExifTags import GPS, IFD, Base
from PIL.IptcImagePlugin import getiptcinfo

import gsnr
from gsnr.errors import InputError
from gsnr.files import read_picture, write_picture

QUICK = "--model none --solver none"
XMP = b"""<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:a="http://ns.adobe.com/xap/1.0/" xmlns:t="http://ns.adobe.com/tiff/1.0/"
 xmlns:g="http://ns.google.com/photos/1.0/image/" t:Orientation="6" g:Data="SECRET" a:Rating="4">
<a:Thumbnails>SECRET</a:Thumbnails></rdf:Description></rdf:RDF></x:xmpmeta>"""
RIGHTS = "© Zoë".encode()


def noise(*shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(1, 255, shape).astype(dtype)


def enlarged(source, target, factor=2):
    picture = read_picture(source)
    write_picture(target, picture.with_pixels(picture.pixels.repeat(factor, 2).repeat(factor, 3)))
    return target


def photograph(path):
    exif = Image.Exif()
    exif.update({Base.Copyright: RIGHTS, Base.Make: "Maker", Base.Orientation: 6})
    exif.update({Base.XResolution: 300, Base.YResolution: 150, Base.ResolutionUnit: 2})
    exif[IFD.Exif] = {Base.ExposureTime: 0.25, Base.ExifImageWidth: 16, Base.MakerNote: b"SECRET"}
    exif[IFD.GPSInfo] = {GPS.GPSLatitude: (51.0, 30.0, 0.0)}
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", XMP)
    if path.suffix == ".tif":
        exif[700] = XMP
    Image.fromarray(noise(12, 16, 3)).save(path, exif=exif.tobytes(), xmp=XMP, pnginfo=text, dpi=(300, 150))
    path.write_bytes(path.read_bytes().replace(b"?? Zo??", RIGHTS))  # which Pillow's TIFF writer spoils
    return path


@pytest.mark.parametrize("source", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("target", ["jpg", "png", "tif", "webp"])
def test_a_photograph_keeps_its_credit_and_its_size_on_paper(tmp_path, source, target):
    path = enlarged(photograph(tmp_path / f"a.{source}"), tmp_path / f"b.{target}")
    assert b"SECRET" not in path.read_bytes()
    with Image.open(path) as image:
        exif = image.getexif()
        assert (image.size, exif.get(Base.Orientation, 1)) == ((24, 32), 1)
        assert (exif[Base.Copyright].encode("latin-1"), exif[Base.Make]) == (RIGHTS, "Maker")
        assert dict(exif.get_ifd(IFD.Exif)) == {Base.ExposureTime: 0.25, Base.ExifImageWidth: 24}
        assert exif.get_ifd(IFD.GPSInfo)[GPS.GPSLatitude] == (51, 30, 0)
        assert (exif[Base.XResolution], exif[Base.YResolution]) == (300, 600)
        assert_allclose(np.array(image.info.get("dpi", (300, 600)), float), (300, 600), atol=0.02)
        assert b'a:Rating="4"' in image.info["xmp"] and b"Orientation" not in image.info["xmp"]


def test_a_jpeg_loses_its_thumbnail_and_keeps_its_captions(tmp_path):
    first = struct.pack("<HHHI4sI", 1, Base.Artist, 2, 4, b"Ann", 26)
    second = struct.pack("<H" + 2 * "HHII" + "I", 2, 513, 4, 1, 56, 514, 4, 1, 6, 0)
    iptc = b"Photoshop 3.0\x008BIM\4\4\0\0\0\0\0\x08\x1c\x02\x74\0\3Ann"
    Image.fromarray(noise(8, 8)).save(
        tmp_path / "a.jpg",
        exif=b"Exif\0\0II*\0\x08\0\0\0" + first + second + b"SECRET",
        comment="At sea",
        extra=b"\xff\xed" + struct.pack(">H", len(iptc) + 2) + iptc,
    )
    with Image.open(enlarged(enlarged(tmp_path / "a.jpg", tmp_path / "b.tif"), tmp_path / "c.jpg")) as image:
        assert getiptcinfo(image) == {(2, 116): b"Ann"}
    with Image.open(path := enlarged(tmp_path / "a.jpg", tmp_path / "b.jpg")) as image:
        assert (image.getexif()[Base.Artist], image.info["comment"]) == ("Ann", b"At sea")
        assert getiptcinfo(image) == {(2, 116): b"Ann"}
    assert b"SECRET" not in path.read_bytes()


def test_damaged_exif_does_not_stop_a_picture(tmp_path):
    with Image.open(photograph(tmp_path / "a.jpg")) as image:
        block = np.frombuffer(image.info["exif"], np.uint8)
    random = np.random.default_rng(0)
    for number in range(40):
        broken = block.copy()
        broken[random.integers(14, len(block), 4)] = random.integers(0, 13, 4)
        Image.fromarray(noise(8, 8)).save(tmp_path / "a.webp", exif=broken.tobytes())
        for suffix in ("jpg", "tif"):
            path = enlarged(tmp_path / "a.webp", tmp_path / f"{number}.{suffix}")
            assert read_picture(path).pixels.shape == (1, 3, 16, 16)


def test_outputs_record_the_version_and_options_but_no_folder(command):
    Path("private").mkdir()
    np.save("private/psf.npy", np.ones((3, 3)))
    Image.fromarray(noise(16, 16)).save("a.bmp", dpi=(100, 100))
    command(f"restore a.bmp -o b.png --scale 2 --blur {Path('private/psf.npy').absolute()} {QUICK}")
    with Image.open("b.png") as image:
        assert_allclose(image.info["dpi"], (200, 200), atol=0.02)
        line = image.text["Software"]
    assert line.startswith(f"gsnr {gsnr.__version__} restore ") and "/" not in line
    assert "--blur psf.npy" in line and "--scale 2" in line


def png_with(path, chunks, samples):
    Image.fromarray(samples).save(encoded := io.BytesIO(), "PNG")
    extra = (struct.pack(">I", len(one) - 4) + one + struct.pack(">I", zlib.crc32(one)) for one in chunks)
    path.write_bytes(encoded.getvalue()[:33] + b"".join(extra) + encoded.getvalue()[33:])
    return path


@pytest.mark.parametrize(
    ("chunk", "stored", "shown"),
    [
        (b"gAMA" + struct.pack(">I", 100_000), (55, 55, 55), (128, 128, 128)),
        (b"gAMA" + struct.pack(">I", 55_556), (128, 128, 128), (146, 146, 146)),
        (b"cICP\x0c\x0d\0\1", (234, 51, 35), (255, 0, 0)),  # sRGB's red in Display P3
    ],
)
def test_colour_tags_show_the_same_colours_in_any_format(tmp_path, chunk, stored, shown):
    source = png_with(tmp_path / "a.png", [chunk], np.full((8, 8, 3), stored, np.uint8))
    again = enlarged(source, tmp_path / "b.png").read_bytes()
    assert chunk in again and b"sRGB" not in again
    for suffix in ("tif", "webp"):
        with Image.open(enlarged(source, tmp_path / f"b.{suffix}")) as image:
            profile = io.BytesIO(image.info["icc_profile"])
            seen = ImageCms.profileToProfile(image, profile, ImageCms.createProfile("sRGB"))
        assert_allclose(seen.getpixel((0, 0)), shown, atol=3)


def test_a_grey_gamma_becomes_a_grey_profile(tmp_path):
    source = png_with(tmp_path / "a.png", [b"gAMA" + struct.pack(">I", 100_000)], noise(8, 8))
    assert read_picture(enlarged(source, tmp_path / "b.tif")).encoding == "linear"


def test_hdr_stays_in_png(tmp_path):
    source = png_with(tmp_path / "a.png", [b"cICP\x09\x10\0\1"], noise(8, 8, 3))
    with pytest.raises(InputError, match="HDR"):
        enlarged(source, tmp_path / "b.tif")


@pytest.mark.parametrize("extras", [(0,), (0, 2), (2, 0)])
def test_rgb_with_further_samples_stays_rgb(tmp_path, extras):
    samples = noise(6, 7, 3 + len(extras))
    tifffile.imwrite(tmp_path / "a.tif", samples, photometric="rgb", extrasamples=extras)
    with tifffile.TiffFile(enlarged(tmp_path / "a.tif", tmp_path / "b.tif", 1)) as file:
        assert (file.pages[0].photometric.name, file.pages[0].extrasamples) == ("RGB", extras)
        assert_array_equal(file.asarray(), samples)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("inverted", [False, True])
def test_imagej_keeps_its_values_and_its_display(tmp_path, dtype, inverted):
    table = noise(3, 256, dtype=np.uint16) * 256
    display = {"photometric": "miniswhite"} if inverted else {"colormap": table}
    about = {"axes": "ZYX", "unit": "µm", "spacing": 0.3, "xorigin": 2, "max": 99, "Labels": ["a", "b"]}
    samples = noise(2, 6, 7, dtype=dtype)
    tifffile.imwrite(tmp_path / "a.tif", samples, imagej=True, resolution=(10, 5), metadata=about, **display)
    with tifffile.TiffFile(enlarged(tmp_path / "a.tif", tmp_path / "b.tif")) as file:
        page = file.pages[0]
        assert_array_equal(file.asarray()[:, ::2, ::2], samples)
        assert page.photometric == 0 if inverted else (page.colormap == table).all()
        assert page.resolution == (20, 10)
        del about["axes"]
        assert {key: file.imagej_metadata[key] for key in about} == about | {"xorigin": 4}


def ome_xml(content, number=0):
    schema = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
    return f'<OME xmlns="{schema}" UUID="{uuid(number)}">{content}</OME>'


def uuid(number):
    return f"urn:uuid:00000000-0000-0000-0000-{number:012}"


def cell(storage='<TiffData PlaneCount="6"/>'):
    """Two channels of three slices."""
    return f"""<Instrument ID="Instrument:0"><Objective ID="Objective:0" LensNA="1.4"/></Instrument>
    <Image ID="Image:0" Name="cell"><Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint16" SizeX="8"
      SizeY="6" SizeZ="3" SizeC="2" SizeT="1" PhysicalSizeX="120" PhysicalSizeXUnit="nm" PhysicalSizeY="0.12"
      PhysicalSizeZ="0.3"><Channel ID="Channel:0" Name="α" Color="255"/><Channel ID="Channel:1" Name="GFP"/>
      {storage}<Plane TheC="1" TheZ="2" TheT="0" DeltaT="7"/></Pixels><ROIRef ID="ROI:0"/></Image>
    <ROI ID="ROI:0"><Union><Point ID="Shape:0" X="1" Y="1"/></Union></ROI>"""


def save_ome(path, samples, xml):
    tifffile.imwrite(path, samples, description=xml.encode(), metadata=None, photometric="minisblack")


def stated(path, element, key):
    """An attribute of each such element in the file's OME-XML."""
    with Image.open(path) as image:
        return [
            one.get(key) for one in ElementTree.fromstring(image.tag_v2[270]).iterfind(f".//{{*}}{element}")
        ]


def test_ome_xml_comes_back_with_its_pixels_rescaled(tmp_path):
    save_ome(tmp_path / "a.tif", samples := noise(2, 3, 6, 8, dtype=np.uint16), ome_xml(cell()))
    picture, path = read_picture(tmp_path / "a.tif"), tmp_path / "b.tif"
    write_picture(path, picture.with_pixels(np.zeros((3, 2, 9, 12))))
    assert_allclose(
        [float(*stated(path, "Pixels", f"PhysicalSize{axis}")) for axis in "XYZ"], (80, 0.08, 0.3)
    )
    assert stated(path, "Pixels", "PhysicalSizeXUnit") == ["nm"]
    assert (stated(path, "Channel", "Name"), stated(path, "Channel", "Color")) == (
        ["α", "GFP"],
        ["255", None],
    )
    assert (stated(path, "Objective", "LensNA"), stated(path, "Plane", "DeltaT")) == (["1.4"], ["7"])
    assert stated(path, "ROI", "ID") == stated(path, "ROIRef", "ID") == []
    same = enlarged(tmp_path / "a.tif", tmp_path / "c.tif", 1)
    assert stated(same, "ROI", "ID") == ["ROI:0"]
    assert_array_equal(tifffile.imread(same), samples.swapaxes(0, 1))


@pytest.mark.parametrize("holder", ["each", "1.ome.tif", "set.companion.ome"])
def test_a_set_of_files_is_read_once(command, holder):
    Path("in").mkdir()
    samples = noise(2, 3, 6, 8, dtype=np.uint16)
    part = '<TiffData FirstC="{0}" IFD="0" PlaneCount="3"><UUID FileName="{0}.ome.tif">{1}</UUID></TiffData>'
    whole = cell("".join(part.format(c, uuid(c)) for c in range(2)))
    Path("in/set.companion.ome").write_text(ome_xml(whole, 9), "utf-8")
    for c in range(2):
        own = whole if holder in ("each", f"{c}.ome.tif") else f'<BinaryOnly MetadataFile="{holder}"/>'
        save_ome(f"in/{c}.ome.tif", samples[c], ome_xml(own, c))
    for c in range(2):
        assert_allclose(read_picture(f"in/{c}.ome.tif").volumes()[0] * 65535, samples, atol=0.01)
    assert "read with 0.ome.tif" in command(line := f"restore in -o out --scale 2 {QUICK}")
    assert [path.name for path in Path("out").glob("*.tif")] == ["0.ome.tif"]
    assert tifffile.imread("out/0.ome.tif").shape == (3, 2, 12, 16)
    command.refuses(f"restore in/0.ome.tif -o in/1.ome.tif --overwrite --scale 2 {QUICK}", "also an input")
    with Path("in/1.ome.tif").open("ab") as file:
        file.write(b"changed")
    assert "already done" not in command.run(line)[1]
    Path("in/0.ome.tif").unlink()
    with pytest.raises(InputError, match=r"lacks 0\.ome\.tif"):
        read_picture("in/1.ome.tif")


def test_micro_manager_keeps_its_positions_slices_and_channels(tmp_path):
    """The file is a plain TIFF's pages behind Micro-Manager's header, summary and index."""
    samples = noise(2, 3, 2, 6, 8, dtype=np.uint16)
    summary = b"""{"MicroManagerVersion": "2", "Frames": 1, "Positions": 2, "Slices": 3, "Channels": 2,
        "PixelSize_um": 0.2, "z-step_um": -0.5, "ChNames": ["DAPI", "Cy5"]}""".ljust(200)
    index_at, size = 240, 162 + 96 + 8
    first = index_at + 8 + 20 * 12
    content = struct.pack("<2sH9I", b"II", 42, first, 54773648, index_at, 0, 0, 0, 0, 2355492, 200) + summary
    content += struct.pack("<II", 3453623, 12)
    for page, (r, z, c) in enumerate(np.ndindex(2, 3, 2)):
        content += struct.pack("<5I", c, z, 0, r, first + page * size)
    for page, plane in enumerate(samples.reshape(12, 6, 8)):
        at = first + page * size
        tags = {256: 8, 257: 6, 258: 16, 259: 1, 262: 1, 273: at + 162, 277: 1, 278: 6, 279: 96}
        entries = b"".join(struct.pack("<HHII", code, 4, 1, value) for code, value in tags.items())
        entries += struct.pack("<HHIII", 51123, 2, 8, at + 258, (at + size) * (page < 11))
        content += (b"\x0a\0" + entries).ljust(162, b"\0") + plane.tobytes() + b'{"a":1}\0'
    (tmp_path / "a_MMStack.tif").write_bytes(content)
    assert_allclose(
        read_picture(tmp_path / "a_MMStack.tif").volumes() * 65535, samples.swapaxes(1, 2), atol=0.01
    )
    path = enlarged(tmp_path / "a_MMStack.tif", tmp_path / "b.tif")
    assert stated(path, "Channel", "Name") == ["DAPI", "Cy5"] * 2
    for axis, length in (("X", 0.1), ("Z", 0.5)):
        assert_allclose(np.array(stated(path, "Pixels", f"PhysicalSize{axis}"), float), [length] * 2)
    for position in range(2):
        assert_array_equal(tifffile.imread(path, series=position)[..., ::2, ::2], samples[position])


def test_a_pyramid_with_mask_pages_is_its_full_size_and_opacity(tmp_path):
    samples, shown = noise(64, 64, 3), noise(64, 64) > 99
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for step in (1, 2):
            options = {"tile": (16, 16), "metadata": None}
            file.write(samples[::step, ::step], **options)
            file.write(shown[::step, ::step], subfiletype=3 + step, photometric="mask", **options)
    picture = read_picture(tmp_path / "a.tif")
    assert_array_equal(picture.to_samples(np.uint8)[0], np.dstack([samples, 255 * shown]))


@pytest.mark.parametrize(("raster", "first_centre"), [(1, 0.5), (2, 0)])
def test_a_map_stays_in_place_and_keeps_its_voids(command, raster, first_centre):
    heights = np.full((16, 16), 100, np.float32)
    heights[:5, :7] = -9999
    tags = [(33550, "d", 3, (30, 30, 0)), (33922, "d", 6, (0, 0, 0, 5000, 9000, 0)), (42113, "s", 0, "-9999")]
    tifffile.imwrite("a.tif", heights, extratags=[*tags, (34735, "H", 8, (1, 1, 0, 1, 1025, 0, 1, raster))])
    command(f"restore a.tif -o b.tif --scale 2 {QUICK}")
    with tifffile.TiffFile("b.tif") as file:
        assert_allclose(file.asarray(), heights.repeat(2, 0).repeat(2, 1), atol=0.1)
        geo = file.geotiff_metadata
        (column, _, _, east, _, _), step = geo["ModelTiepoint"], geo["ModelPixelScale"][0]
        assert (step, file.pages[0].nodata) == (15, -9999)
        assert (
            east + (first_centre - 0.5 - column) * step == 5000 + (first_centre - 0.5) * 30
        )  # the west edge


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_cut_short_and_closed_is_refused(tmp_path, options):
    path = tmp_path / "a.jpg"
    Image.fromarray(noise(48, 48, 3)).save(path, **options)
    whole, expected = path.read_bytes(), read_picture(path).pixels
    markers = [whole.rfind(marker) for marker in (b"\xff\xda", b"\xff\xd0") if marker in whole]
    for size in (*range(whole.find(b"\xff\xda") + 20, len(whole) - 9, 47), *markers):
        path.write_bytes(whole[:size] + b"\xff\xd9")
        with pytest.raises(InputError, match="cut off"):
            read_picture(path)
    path.write_bytes(whole[:-2] + bytes(9) + b"\xff\xd9 a trailer")  # as some cameras pad theirs
    assert_array_equal(read_picture(path).pixels, expected)


def test_fits_coordinates_follow_each_side(tmp_path):
    from astropy.io import fits
    from astropy.wcs import WCS

    cards = {"CRPIX1": 3, "CRPIX2": 4, "CDELT1": 0.1, "CDELT2": 0.2, "PC1_2": 0.3, "PC2_1": -0.3}
    fits.writeto(tmp_path / "a.fits", np.ones((7, 10), np.float32), fits.Header(cards))
    write_picture(tmp_path / "b.fits", read_picture(tmp_path / "a.fits").with_pixels(np.ones((1, 1, 10, 15))))
    before, after = (WCS(fits.getheader(tmp_path / name)) for name in ("a.fits", "b.fits"))
    assert_allclose(after.calc_footprint(center=False), before.calc_footprint(center=False))
