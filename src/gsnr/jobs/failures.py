"""The one line for an error that the user can act on."""

from gsnr.errors import GsnrError

_OUT_OF_MEMORY = ("can't allocate memory", "not enough memory", "out of memory")  # torch's, as RuntimeError


def explain(error: BaseException) -> str | None:
    """None for an error that is a fault in gsnr."""
    if isinstance(error, GsnrError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}; check the path" if error.filename else str(error)
    if isinstance(error, MemoryError) or any(words in str(error) for words in _OUT_OF_MEMORY):
        return "out of memory; close other programs, crop the picture, or use another --device"
    return None
