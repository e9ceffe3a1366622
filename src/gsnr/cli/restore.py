"""`gsnr restore`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from gsnr.cli.options import AUTOMATIC, NO_INSTRUMENT, Format, InstrumentOptions, Output, SolverOptions
from gsnr.settings import DENOISERS


def restore(
    source: Path,
    /,
    *,
    output: Output,
    format: Format | None = None,
    error_bars: Path | None = None,
    report: Path | None = None,
    overwrite: bool = False,
    scheduler: str | None = None,
    instrument: InstrumentOptions = NO_INSTRUMENT,
    solving: SolverOptions = AUTOMATIC,
) -> int:
    """Restore a picture, or a folder of them, from its measurements.

    Parameters
    ----------
    source
        A picture, a camera RAW file, an array of measurements, or a folder of them.
    output
        The result, in the format that its suffix names. For a folder, a folder.
    format
        The format of a folder's results. By default each input's own, or a lossless one.
    error_bars
        Also write the half-width of each value's 90% interval, as .tif or .npy. For a folder, a folder.
    report
        Also write an HTML page on what was measured and what was inferred. For a folder, a folder.
    overwrite
        Replace existing outputs. Without it, a folder's run continues where it stopped.
    scheduler
        Spread a folder over the Dask cluster at this address. Its workers must see the same files.
    """
    from gsnr.cli.running import Request
    from gsnr.files import is_raw
    from gsnr.jobs.measured import input_suffixes
    from gsnr.jobs.restoring import Restoring

    if not any(is_raw(path) for path in (source.iterdir() if source.is_dir() else [source])):
        instrument.require()
    keywords = solving.keywords()
    if scheduler is not None:
        keywords |= _absolute_paths(keywords)
    outputs = {"result": output, "error_bars": error_bars, "report": report}
    options = asdict(instrument) | asdict(solving) | {"device": None}
    given = {role: path for role, path in outputs.items() if path is not None}
    request = Request(source, given, format, overwrite, instrument, options)
    return request.run(Restoring(instrument, keywords), input_suffixes(instrument), scheduler)


def _absolute_paths(keywords: dict[str, Any]) -> dict[str, str]:
    """The models that are files or folders, named so that a worker finds them from any folder."""
    names = keywords.keys() & {"model", "denoiser", "diffusion_model"}
    paths = {name: Path(keywords[name]) for name in names if keywords[name] not in ("none", *DENOISERS)}
    return {name: str(path.absolute()) for name, path in paths.items() if path.exists()}
