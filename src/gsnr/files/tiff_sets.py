"""OME-TIFF and Micro-Manager sets, whose planes lie in several files."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PureWindowsPath
from typing import Any
from xml.etree import ElementTree

from gsnr.errors import InputError

_TIFF_SUFFIXES = (".tif", ".tiff")


@contextmanager
def open_tiff(path: Path) -> Iterator[Any]:
    """The file as tifffile opens it, or the set that it belongs to."""
    import tifffile

    with _quiet(), tifffile.TiffFile(path) as file:
        pointer = next(_elements(file, "BinaryOnly"), {})
        holder = path.with_name(PureWindowsPath(pointer.get("MetadataFile", "")).name or path.name)
        if holder != path and holder.is_file():
            is_tiff = holder.suffix.lower() in _TIFF_SUFFIXES
            xml = None if is_tiff else holder.read_text("utf-8-sig")
            with tifffile.TiffFile(holder if is_tiff else path, omexml=xml) as whole:
                if path.resolve() in _files(whole):  # a renamed copy is no member
                    yield whole
                    return
        yield file


def members(path: Path) -> list[Path]:
    """The files whose pixels are read when this one is: itself, and then the rest of its set."""
    if path.suffix.lower() in _TIFF_SUFFIXES:
        with suppress(Exception), open_tiff(path) as file:  # what is wrong with it is told when it is read
            if file.is_ome or file.is_mmstack:
                return [path, *sorted(_files(file) - {path.resolve()})]
    return [path]


def check_members(path: Path, file: Any, parts: list[Any]) -> None:
    """Name the file that is absent, if the series `parts` lack planes for that reason."""
    names = [one.get("FileName", "") for one in _elements(file, "UUID")]
    absent = [name for name in dict.fromkeys(names) if not (path.parent / name).exists()]
    if absent and len(set(names)) > 1 and any(page is None for part in parts for page in part):
        more = f" and {len(absent) - 1} more" if absent[1:] else ""
        raise InputError(f"{path} is one file of a set that lacks {absent[0]}{more}; put them in one folder")


def _files(file: Any) -> set[Path]:
    handles = {page.parent.filehandle for series in file.series for page in series if page is not None}
    return {Path(handle.path).resolve() for handle in handles}


def _elements(file: Any, name: str) -> Iterator[dict[str, str]]:
    if file.is_ome and name in file.ome_metadata:
        with suppress(ElementTree.ParseError):
            yield from (
                one.attrib for one in ElementTree.fromstring(file.ome_metadata).iterfind(f".//{{*}}{name}")
            )


@contextmanager
def _quiet() -> Iterator[None]:
    """Keep what tifffile logs in this thread off the terminal: a damaged file gets one line, from us."""
    thread, logger = threading.get_ident(), logging.getLogger("tifffile")

    def from_elsewhere(record: logging.LogRecord) -> bool:
        return record.thread != thread

    logger.addFilter(from_elsewhere)
    try:
        yield
    finally:
        logger.removeFilter(from_elsewhere)
