"""`gsnr demo`."""

from pathlib import Path

from gsnr.cli.console import progress, say
from gsnr.cli.options import AUTOMATIC, NO_INSTRUMENT, InstrumentOptions, Output, SolverOptions


def demo(
    *,
    output: Output = Path("gsnr-demo.png"),
    overwrite: bool = False,
    instrument: InstrumentOptions = NO_INSTRUMENT,
    solving: SolverOptions = AUTOMATIC,
) -> None:
    """Restore a sample picture, and save a before/after figure.

    Parameters
    ----------
    output
        The figure, as .png, .jpg, .pdf or .svg.
    overwrite
        Replace an existing figure.
    """
    from gsnr.jobs.demo import examples, restore_example
    from gsnr.jobs.demo_figure import check_figure, save_figure

    options = solving.keywords()
    check_figure(output, overwrite)
    panels = []
    for example in examples(instrument):
        with progress(example.title) as report:
            panel = restore_example(example, instrument.noise, options, report)
        say(f"{example.title}: {panel.before_psnr:.1f} dB -> {panel.after_psnr:.1f} dB")
        panels.append(panel)
    save_figure(output, panels, overwrite)
    say(f"saved {output}")
