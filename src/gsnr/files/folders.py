"""Sorts a folder's entries into inputs and strays."""

from collections.abc import Collection
from pathlib import Path

from gsnr.errors import InputError


def list_inputs(folder: str | Path, suffixes: Collection[str]) -> tuple[list[Path], list[Path]]:
    """The files that end in one of `suffixes`, in any case, and everything else. Both are sorted."""
    wanted = {suffix.lower() for suffix in suffixes}
    files: list[Path] = []
    strays: list[Path] = []
    try:
        for entry in sorted(Path(folder).iterdir(), key=lambda entry: (entry.name.casefold(), entry.name)):
            # macOS leaves a hidden "._photo.png" beside each "photo.png" that it copies.
            is_input = entry.suffix.lower() in wanted and not entry.name.startswith(".") and entry.is_file()
            (files if is_input else strays).append(entry)
    except OSError as error:
        raise InputError(f"cannot list {folder}: {error.strerror}; check the path") from error
    return files, strays
