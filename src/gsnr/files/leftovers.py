"""Temporary files name their process, so that a later run can remove those of a killed one."""

import os
import re
import secrets
import socket
import time
import zlib
from contextlib import suppress
from pathlib import Path

import psutil

_NAME = re.compile(r"\.gsnr-(?:([0-9a-f]{8})-([0-9]{1,9})-)?[0-9a-f]{16}(\.[^.]*)?")
_STALE_SECONDS = 24 * 3600  # no writing takes as long


def _machine() -> str:
    """Containers may share a host's name, but each numbers its own processes."""
    namespace = Path(os.path.realpath("/proc/self/ns/pid")).name
    return f"{zlib.crc32(os.fsencode(socket.gethostname() + namespace)):08x}"


def temporary_name(suffix: str) -> str:
    return f".gsnr-{_machine()}-{os.getpid()}-{secrets.token_hex(8)}{suffix}"


def _has_ended(process: int) -> bool:
    try:
        return psutil.Process(process).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def remove_leftovers(folder: Path) -> None:
    """Whether another machine's process still runs cannot be seen, so its files stay for a day."""
    names = []
    with suppress(OSError):
        names = os.listdir(folder)
    for found in filter(None, map(_NAME.fullmatch, names)):
        with suppress(OSError, psutil.Error):  # another run was quicker, or the file is another user's
            path, ended = folder / found[0], found[1] == _machine() and _has_ended(int(found[2]))
            if ended or time.time() - path.stat().st_mtime > _STALE_SECONDS:
                path.unlink()
