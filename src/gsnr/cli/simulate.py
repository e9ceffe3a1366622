"""`gsnr simulate`."""

from dataclasses import asdict
from pathlib import Path

from gsnr.cli.options import NO_INSTRUMENT, Count, Format, InstrumentOptions, Output


def simulate(
    source: Path,
    /,
    *,
    output: Output,
    format: Format | None = None,
    seed: Count = 0,
    overwrite: bool = False,
    instrument: InstrumentOptions = NO_INSTRUMENT,
) -> int:
    """Turn true pictures into measurements.

    Parameters
    ----------
    source
        A true picture, or a folder of them. It is cropped to what the instrument can measure.
    output
        The measurements: a picture of the same depth, or .npy for exact values. For a folder, a folder.
    format
        The format of a folder's measurements. By default each input's own, or a lossless one.
    seed
        Seeds the noise.
    overwrite
        Replace existing outputs. Without it, a folder's run continues where it stopped.
    """
    from gsnr.cli.running import Request
    from gsnr.files import PICTURE_SUFFIXES
    from gsnr.jobs.simulating import Simulating

    instrument.require()
    options = asdict(instrument) | {"seed": seed}
    request = Request(source, {"result": output}, format, overwrite, instrument, options)
    return request.run(Simulating(instrument, seed), PICTURE_SUFFIXES)
