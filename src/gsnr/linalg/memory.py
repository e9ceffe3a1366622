"""Refusing a request that cannot fit, before anything is allocated for it."""

import psutil

from gsnr.errors import TooLargeError


def fits_memory(size: float) -> bool:
    return size <= 0.8 * psutil.virtual_memory().total


def require_memory(size: float, what: str, remedy: str) -> None:
    if not fits_memory(size):
        raise TooLargeError(
            f"{what} needs {size / 2**30:,.0f} GiB, more than this machine can give; {remedy}"
        )
