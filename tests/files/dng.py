"""A small DNG file of flat patches."""

import numpy as np
import tifffile

BLACK, WHITE = 256, 4095
NEUTRAL = np.array([0.5, 1, 0.7])
CAMERA_FROM_XYZ = np.array([[0.67, -0.06, -0.1], [-0.43, 1.25, 0.2], [-0.09, 0.22, 0.57]])
# Six flat patches of 24×24 pixels, in balanced camera colours. The last is past the sensor's range.
PATCHES = np.array(
    [[[0.3, 0.3, 0.3], [0.5, 0.3, 0.2], [0.2, 0.4, 0.3]], [[0.2, 0.3, 0.6], [0.01] * 3, [3] * 3]]
)
CENTRES = np.s_[12::24, 12::24]


def rationals(values):
    return [part for value in np.ravel(values) for part in (round(value * 10000), 10000)]


def write_dng(path, pattern, orientation=1, margin=0, scene=None, response=None, black=BLACK, tags=()):
    """`scene` is HxWx3 in balanced colours, and `response` maps the mosaic's light to the sensor's 0..1.

    `black` may be a repeating tile. `tags` add to the usual ones or replace them; a code alone removes one.
    """
    side = round(len(pattern) ** 0.5)
    tile = np.reshape(["RGB".index(colour) for colour in pattern], (side, side))
    scene = NEUTRAL * (np.kron(PATCHES, np.ones((24, 24, 1))) if scene is None else scene)
    height, width = scene.shape[:2]
    sites = np.tile(tile, (height, width))[:height, :width]
    mosaic = np.take_along_axis(scene, sites[..., None], 2)[..., 0]
    mosaic = (response(mosaic) if response else mosaic).clip(0, 1)
    black = np.atleast_2d(black)
    floor = np.tile(black, (height, width))[:height, :width]
    counts = np.pad(
        np.rint(floor + mosaic * (WHITE - black.min())).clip(0, WHITE).astype(np.uint16), (margin, 0)
    )
    usual = [
        (271, "s", 0, "Test"),
        (272, "s", 0, "Camera"),
        (274, "H", 1, orientation),
        (33421, "H", 2, (side, side)),
        (33422, "B", tile.size, bytes(tile.ravel().tolist())),
        (50706, "B", 4, b"\1\4\0\0"),
        (50713, "H", 2, black.shape),
        (50714, "H", black.size, black.ravel().tolist()),
        (50717, "H", 1, WHITE),
        (50721, "2i", 9, rationals(CAMERA_FROM_XYZ)),
        (50728, "2I", 3, rationals(NEUTRAL)),
        (50778, "H", 1, 21),
        (50829, "I", 4, (margin, margin, *counts.shape)),
    ]
    tags = [tag for tag in {tag[0]: tag for tag in (*usual, *tags)}.values() if len(tag) > 1]
    tifffile.imwrite(path, counts, photometric="cfa", metadata=None, extratags=tags)
    return path
