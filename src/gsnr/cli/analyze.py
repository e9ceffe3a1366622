"""gsnr analyze."""

from pathlib import Path
from typing import Any

import gsnr
from gsnr.cli.console import progress, say
from gsnr.cli.destinations import check_apart
from gsnr.cli.instruments.base import Instrument
from gsnr.cli.options import UNSAID, Count, Measuring, Output, graph_from, instrument_of, modes_from
from gsnr.cli.pictures import completed_by, picture_files, read_pictures
from gsnr.errors import InputError, check_limits
from gsnr.files import atomic_output, check_destination


def analyze(
    pictures: Path | None = None,
    /,
    *,
    output: Output,
    overwrite: bool = False,
    graph: list[str] | None = None,
    modes: str | None = None,
    gamma: float | None = None,
    gamma_graph: float | None = None,
    model: str = "auto",
    denoiser: str = "auto",
    window: Count | None = None,
    samples: Count | None = None,
    seed: Count = 0,
    measuring: Measuring = UNSAID,
) -> None:
    """Report what the instrument cannot see, how much of that is predictable, and what is guaranteed.

    Parameters
    ----------
    pictures
        A true picture of the kind that you measure, or a folder of them. Without, give the size by --shape.
    output
        The HTML page. The same numbers go beside it, in a .json file.
    overwrite
        Replace both files if they exist.
    graph
        A graph to compare, by name or as a file with a Laplacian; repeat it for more.
    modes
        The cut to study: a count or a fraction. By default Algorithm 1 chooses it.
    gamma
        The weight of the predicted modes in the convergence study, relative to the operator's squared norm.
    gamma_graph
        The weight of the graph penalty, likewise.
    model
        The predictor to score: auto, none, or a file from gsnr train.
    denoiser
        The denoiser to examine: auto, tv, wavelet, drunet, dncnn, or a file from gsnr train.
    window
        The side of the windows that are studied, for an instrument that is the same everywhere.
    samples
        How many windows to read. By default as many as fill 512x512 pixels.
    seed
        Seeds the noise and the probes.
    """

    check_limits(window=window, samples=samples)
    instrument = instrument_of(measuring)
    if output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the report is a web page; name it {output.stem or 'report'}.html")
    beside = output.with_suffix(".json")
    files = [] if pictures is None else picture_files(pictures)
    check_apart(files, [output, beside])
    for path in (output, beside):
        check_destination(path, overwrite=overwrite)

    graphs = [graph_from(text) for text in graph] if graph else None
    instrument = completed_by(files[0], instrument) if files else instrument
    truths = _read(files, instrument, window, samples)
    shape = next(iter(truths.values())).shape if truths else _shape_without_pictures(instrument)
    options: dict[str, Any] = {"noise": instrument.noise, "model": model, "denoiser": denoiser, "seed": seed}
    options |= {"modes": modes and modes_from(modes), "gamma": gamma, "gamma_graph": gamma_graph}
    with progress("analysing") as report:
        analysis = gsnr.analyze(
            instrument.operator(shape),
            list(truths.values()) or None,
            graphs=graphs,
            window=window,
            samples=samples,
            names=list(truths) or None,
            progress=report,
            **options,
        )
    with (
        atomic_output(output, overwrite=overwrite) as page,
        atomic_output(beside, overwrite=overwrite) as numbers,
    ):
        page.write_bytes(gsnr.report.analysis_page(analysis).encode(errors="backslashreplace"))
        numbers.write_bytes(analysis.to_json().encode())
    for line in analysis.verdict:
        say(line)
    say(f"wrote {output} and {beside}")


def _shape_without_pictures(instrument: Instrument) -> tuple[int, ...]:
    if instrument.fixed_size is None:
        raise InputError("give some true pictures, or the pictures' size as in --shape 512x512")
    return instrument.shape_behind(())


def _read(
    files: list[Path], instrument: Instrument, window: int | None, samples: int | None
) -> dict[str, Any]:
    """As many pictures as the analysis will look at, cropped to one size that the instrument can measure."""
    from gsnr.diagnostics.windows import evenly, sample_count, window_of

    if not files:
        return {}
    first = read_pictures(files[0], instrument)
    seen = window_of(instrument.operator(instrument.crop(next(iter(first.values()))).shape), window)
    pictures: dict[str, Any] = {}
    for index in evenly(len(files), samples or sample_count(seen)):
        pictures |= read_pictures(files[index], instrument) if index else first
    if len({len(x) for x in pictures.values()}) > 1:
        raise InputError("the pictures differ in their number of channels; keep grey and colour ones apart")
    common = [slice(min(sides)) for sides in zip(*(x.shape for x in pictures.values()), strict=True)]
    if instrument.fixed_size is None:
        pictures = {name: x[*common] for name, x in pictures.items()}
    return {name: instrument.crop(x) for name, x in pictures.items()}
