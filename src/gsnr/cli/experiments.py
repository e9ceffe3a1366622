"""`gsnr experiments`."""

from pathlib import Path
from typing import Any

from gsnr.cli.console import complain, progress, say
from gsnr.cli.evaluate import Names, listed
from gsnr.cli.options import Count, Output
from gsnr.cli.pictures import picture_files, read_pictures
from gsnr.errors import GsnrError, check_choice
from gsnr.files import check_destination, write_bytes


def _read_small(source: Path) -> list[Any]:
    """Each file is reduced as it is read, so that ten thousand photographs fit in memory."""
    from gsnr.evaluation.experiments.pictures import square

    return [square(picture) for path in picture_files(source) for picture in read_pictures(path).values()]


def _write(outcome: Any, stem: Path) -> None:
    """The page comes last, as it marks the experiment finished."""

    outcome.tables["results"].save(stem.with_suffix(".csv"), overwrite=True)
    if outcome.example is not None:
        outcome.example.save_sheet(stem.with_suffix(".png"), overwrite=True)
    page = "\n".join([f"# {outcome.title}\n", *(table.as_markdown() for table in outcome.tables.values())])
    write_bytes(stem.with_suffix(".md"), page.encode(), overwrite=True)


def experiments(
    pictures: Path,
    /,
    *,
    output: Output,
    only: Names = None,
    full: bool = False,
    scenes: Path | None = None,
    other: Path | None = None,
    cifar: Path | None = None,
    sar: Path | None = None,
    diffusion_model: str = "google/ddpm-cifar10-32",
    seed: Count = 0,
    device: str | None = None,
    overwrite: bool = False,
) -> int:
    """Run the papers' experiments.

    Parameters
    ----------
    pictures
        A folder of pictures of one kind, such as faces. The last are scored, and the rest are trained on.
    output
        A folder for each experiment's page (.md), figures (.csv) and sheet of pictures (.png).
    only
        Some of table1, table2, table4, table6, table7, coverage, modes, convergence, dip, diffusion, sar,
        inexact and slides.
    full
        The papers' sizes, networks and training, which need a GPU for days, in place of an hour on two cores.
    scenes
        Varied photographs, for the paper's Places365. PICTURES stands in for any set that is left out.
    other
        Photographs that are only scored, for DIV2K.
    cifar
        CIFAR-10 pictures, which are only scored.
    sar
        Radar pictures, which are only scored.
    diffusion_model
        A hub name or a folder: a model of 32x32 pictures like those of --cifar.
    seed
        Seeds everything that is random.
    device
        cpu, cuda or cuda:1. By default a GPU if there is one.
    overwrite
        Run finished experiments again. Without it, a run continues where it stopped.
    """
    from gsnr.evaluation.experiments import EXPERIMENTS, FULL, SMALL, Study

    names = list(dict.fromkeys(listed(only) or EXPERIMENTS))
    for name in names:
        check_choice("experiment", name, EXPERIMENTS)
    sources = {"main": pictures, "scenes": scenes, "other": other, "cifar": cifar, "sar": sar}
    if output.resolve() in [source.resolve() for source in sources.values() if source]:
        raise GsnrError(f"{output} holds the pictures, and the sheets would join them; write somewhere else")
    sets = {role: _read_small(source) for role, source in sources.items() if source}
    study = Study(sets, FULL if full else SMALL, diffusion_model, seed, device)
    output.mkdir(parents=True, exist_ok=True)
    failed = False
    for name in names:
        if (output / f"{name}.md").exists() and not overwrite:
            say(f"kept {output / name}.md; pass --overwrite to run it again")
            continue
        try:
            for suffix in (".md", ".csv", ".png"):
                check_destination((output / name).with_suffix(suffix), overwrite=overwrite)
            with progress(name) as report:
                outcome = EXPERIMENTS[name](study, report)
            _write(outcome, output / name)
        except GsnrError as error:  # a model that cannot be downloaded should not cost the others their run
            complain(f"{name}: {error}")
            failed = True
            continue
        say(outcome.title)
        for line in (line for table in outcome.tables.values() for line in (*table.lines(), "")):
            say(line)
    return int(failed)
