"""EXIF, with each tag in its own type, and without what a result makes untrue or should not show."""

import struct
import warnings
from contextlib import suppress
from dataclasses import dataclass, field, replace
from io import BytesIO
from typing import IO, Any

type Tags = dict[int, tuple[int, Any]]
"""By code: the TIFF type, and the value. Text stays bytes, since it comes in any encoding."""

ASCII, SHORT, LONG, RATIONAL = 2, 3, 4, 5
DESCRIPTION, SOFTWARE, ARTIST, COPYRIGHT = 270, 305, 315, 33432
X_RESOLUTION, Y_RESOLUTION, RESOLUTION_UNIT = 282, 283, 296
PHOTO, GPS, INTEROPERABILITY = 34665, 34853, 40965  # tags that point to further directories
# Names, dates, primaries, ratings and Windows' captions. The first directory's other tags lay out the pixels.
_DESCRIPTIVE = {269, DESCRIPTION, 271, 272, 285, SOFTWARE, 306, ARTIST, 316, 318, 319, 18246, 18249}
_DESCRIPTIVE |= {COPYRIGHT, *range(40091, 40096)}
# A maker's note holds previews, and offsets that break when it moves. The others describe the old pixels.
_STALE = {37500, 37121, 37122, 37396, 41492, 41730, 59932, 59933, INTEROPERABILITY}
_WIDTH, _HEIGHT, _SENSOR_X, _SENSOR_Y = 40962, 40963, 41486, 41487
_HEADER = b"II*\0\x08\0\0\0"
JPEG_PREFIX = b"Exif\0\0"


@dataclass(frozen=True)
class Exif:
    """The thumbnail's directory is never read: it would show the picture as it was."""

    main: Tags = field(default_factory=dict)
    further: dict[int, Tags] = field(default_factory=dict)
    """By the tag that points to each."""

    def __bool__(self) -> bool:
        return bool(self.main or self.further)

    def with_main(self, tags: Tags) -> Exif:
        return replace(self, main=self.main | tags)

    def resized(self, height: int, width: int, zoom: tuple[float, float]) -> Exif:
        """For a picture of this size, with `zoom` times the pixels along x and y."""
        photo = dict(self.further.get(PHOTO, {}))
        photo |= {code: (LONG, side) for code, side in ((_WIDTH, width), (_HEIGHT, height)) if code in photo}
        for code, factor in zip((_SENSOR_X, _SENSOR_Y), zoom, strict=True):
            with suppress(KeyError, TypeError, ZeroDivisionError):
                photo[code] = photo[code] if factor == 1 else (RATIONAL, float(photo[code][1]) * factor)
        return replace(self, further=self.further | {PHOTO: photo}) if photo else self

    def directories(self, offset: int) -> tuple[bytes, dict[int, int]]:
        """The further directories, little-endian, to lie at an even `offset`; and where each then starts."""
        content, starts = b"", dict[int, int]()
        for code in (INTEROPERABILITY, PHOTO, GPS):
            if tags := self.further.get(code):
                if code == PHOTO and INTEROPERABILITY in starts:
                    tags = tags | {INTEROPERABILITY: (LONG, starts[INTEROPERABILITY])}
                starts[code] = offset + len(content)
                content += _encoded(tags, starts[code], code)
        starts.pop(INTEROPERABILITY, None)
        return content, starts

    def block(self) -> bytes:
        """As PNG and WebP store it, and JPEG after its prefix."""

        def first(starts: dict[int, int]) -> bytes:
            pointers = {code: (LONG, start) for code, start in starts.items()}
            return _HEADER + _encoded(self.main | pointers, len(_HEADER))

        content, starts = self.directories(len(first(self.directories(0)[1])))
        return first(starts) + content


def read_exif(source: IO[bytes] | bytes) -> Exif:
    """From an EXIF block, or a file that is laid out as TIFF is. What is damaged in it is left out."""
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

    file = BytesIO(source.removeprefix(JPEG_PREFIX)) if isinstance(source, bytes) else source
    file.seek(0)
    header = file.read(16)
    if len(header) < 16 or header[:2] not in (b"II", b"MM"):
        return Exif()
    # Some RAW formats have a version number of their own.
    big, order = b"+" in header[2:4], "<" if header[:2] == b"II" else ">"
    header = header if big else header[:2] + struct.pack(f"{order}H", 42) + header[4:8]

    def directory(offset: Any, group: int | None = None) -> Tags:
        found, tags = ImageFileDirectory_v2(header, group=group), {}
        with suppress(Exception):  # Pillow reports bad tags with every class there is
            file.seek(offset)
            found.load(file)
        for code in found if group else found.keys() & {*_DESCRIPTIVE, PHOTO, GPS}:
            with suppress(Exception):
                kind, value = found.tagtype[code], found[code]
                tag = kind, value.encode("latin-1") if isinstance(value, str) else value
                if code not in (PHOTO, GPS, INTEROPERABILITY):
                    _encoded({code: tag}, 0, group)  # so that writing cannot fail after the work
                tags[code] = tag
        return tags

    with warnings.catch_warnings(action="ignore"):
        main = directory(struct.unpack_from(order + ("Q" if big else "I"), header, 8 if big else 4)[0])
        further = {code: directory(main.pop(code)[1], code) for code in (PHOTO, GPS) if code in main}
        if pointer := further.get(PHOTO, {}).get(INTEROPERABILITY):
            further[INTEROPERABILITY] = directory(pointer[1], INTEROPERABILITY)
    kept = {
        group: {code: tag for code, tag in tags.items() if code not in {*_STALE, PHOTO, GPS}}
        for group, tags in further.items()
    }
    return Exif(main, {group: tags for group, tags in kept.items() if tags})


def _encoded(tags: Tags, offset: int, group: int | None = None) -> bytes:
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

    directory = ImageFileDirectory_v2(_HEADER, group=group)
    for code, (kind, value) in tags.items():
        directory.tagtype[code] = kind
        directory[code] = value
    return directory.tobytes(offset)
