"""Turns whatever a decoder raises into one line that names the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gsnr.errors import GsnrError, InputError, TooLargeError


def damaged(path: Path, detail: object) -> InputError:
    reason = " ".join(str(detail).split())[:160]
    return InputError(f"{path} is cut off, damaged or in another format ({reason}); copy or export it again")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        with path.open("rb") as file:
            if not file.read(1):
                raise InputError(f"{path} is empty; copy or export it again")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from error
    try:
        yield
    except GsnrError:
        raise
    except MemoryError as error:
        raise TooLargeError(f"{path} declares more data than fits in memory; crop or split it") from error
    # Decoders report bad bytes with every class there is, from SyntaxError to struct.error.
    except Exception as error:
        raise damaged(path, error) from error
