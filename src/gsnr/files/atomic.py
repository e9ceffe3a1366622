"""Output files that appear whole or not at all."""

import io
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gsnr.errors import InputError, check_choice
from gsnr.files.leftovers import remove_leftovers, temporary_name

type Destination = str | os.PathLike[str]


class CheckedFile(io.BufferedWriter):
    """A file for writing that hides its descriptor.

    Given one, NumPy and Pillow write from C and overlook a short last write, hiding a full disk.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path, "w"))

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")


def check_destination(path: Destination, *, overwrite: bool, suffixes: Collection[str] = ()) -> None:
    """Refuse a path that `atomic_output` could not or may not write, or that has none of these `suffixes`."""
    if suffixes:
        check_choice("format", Path(path).suffix.lower(), suffixes)
    folder = Path(path).parent
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder; give the name of a file")
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"{path} is a device or a pipe; give the name of a file")
    if os.path.exists(path) and not overwrite:
        raise InputError(f"{path} exists; pass --overwrite to replace it")
    if not os.path.isdir(folder):
        raise InputError(f"the folder {folder} does not exist; create it first")
    if not os.access(folder, os.W_OK):
        raise InputError(f"the folder {folder} is read-only; write somewhere else")


@contextmanager
def atomic_output(path: Destination, *, overwrite: bool = False, tidy: bool = True) -> Iterator[Path]:
    """Yield a hidden path with the same suffix, which becomes `path` if the block ends normally.

    With `tidy` it first clears the folder of what killed runs left. A batch does that once for all its files.
    """
    check_destination(path, overwrite=overwrite)
    target = Path(os.path.realpath(path))  # writes through a link instead of replacing it
    temporary = target.with_name(temporary_name(Path(path).suffix))
    if tidy:
        remove_leftovers(target.parent)
    try:
        temporary.touch(exist_ok=False)
        yield temporary
        # Some file systems report a full disk only now.
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        # The name may have been taken during long work.
        check_destination(path, overwrite=overwrite)
        with suppress(OSError):  # there is no earlier file, or the file system has no permissions
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        reason = error.strerror or " ".join(str(error).split())
        raise InputError(f"cannot write {path}: {reason}; free some space or write somewhere else") from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def write_bytes(path: Destination, content: bytes, *, overwrite: bool, tidy: bool = True) -> None:
    with atomic_output(path, overwrite=overwrite, tidy=tidy) as temporary:
        temporary.write_bytes(content)
