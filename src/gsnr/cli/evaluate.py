"""`gsnr evaluate`."""

import inspect
import pkgutil
import runpy
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import gsnr
from gsnr.cli.console import progress, say
from gsnr.cli.options import AUTOMATIC, UNSAID, Count, Measuring, Solving, instrument_of, keywords
from gsnr.cli.pictures import completed_by, read_pictures
from gsnr.errors import InputError, check_limits
from gsnr.files import check_destination

Names = Annotated[list[str] | None, Parameter(consume_multiple=True)]
_DEFAULT_STEPS = 1000


def listed(names: list[str] | None) -> list[str]:
    """Names given with spaces or with commas. A comma in the name of a file stays."""
    parts = ([name] if Path(name).is_file() else name.split(",") for name in names or ())
    return [name for part in parts for name in part if name]


def _generator(text: str) -> Any:
    """A saved generator's path as it is, or what the function FILE.py:NAME or MODULE:NAME returns."""
    if text.lower().endswith(".safetensors"):
        return Path(text)
    source, _, name = text.rpartition(":")
    try:
        make = runpy.run_path(source)[name] if source.endswith(".py") else pkgutil.resolve_name(text)
    except (OSError, KeyError, ValueError, ImportError, AttributeError) as error:
        raise InputError(
            f"cannot find the generator {text} ({type(error).__name__}: {error}); "
            "give a .safetensors file, or a function that returns it, as FILE.py:NAME or MODULE:NAME"
        ) from error
    generator = make() if inspect.isroutine(make) or inspect.isclass(make) else make
    return generator.eval() if hasattr(generator, "eval") else generator


def _save_models(models: Any, folder: Path, overwrite: bool) -> None:
    for model in models:
        model.save(folder / f"{model.kind}.safetensors", overwrite=overwrite)
        say(f"wrote {folder / model.kind}.safetensors")


def evaluate(
    pictures: Path,
    /,
    *,
    methods: Names = None,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    per_picture: bool = False,
    sheet: Path | None = None,
    train: Path | None = None,
    train_steps: Count | None = None,
    minutes: float | None = None,
    network: Literal["compact", "unet"] | None = None,
    save_models: Path | None = None,
    generator: str | None = None,
    overwrite: bool = False,
    measuring: Measuring = UNSAID,
    solving: Solving = AUTOMATIC,
) -> None:
    """Score restorations of true pictures, beside other methods.

    Parameters
    ----------
    pictures
        A true picture, or a folder of them. Each is cropped to what the instrument can measure.
    methods
        By default pinv, pnp (no predictor and no term), no-term and gsnr. Also field, predictor and
        pnp-paper; tv, wavelet, admm, hqs, pgd, fista, red, dip, dps, diffpir and mpgd, each plain or as in
        tv+gsnr; with --train, gsnr-trained, gsnr-paper, npn, npn-joint, dnsn, ddn-cascade, ddn-independent,
        unrolled and ar; with --generator or --train, csgm, pulse and ilo; or any saved model's file.
    output
        Also write the table, as .csv, .json or .md.
    per_picture
        Give each picture its own rows.
    sheet
        Draw the first four pictures and their results, as .png, .pdf or .svg.
    train
        A folder of other true pictures, for the methods that learn.
    train_steps
        How many steps each of those trains for. 1000 by default.
    minutes
        How long each of them trains for, at most.
    network
        Their backbone: compact (default), or the paper's unet.
    save_models
        A folder for what was trained, to name in --methods or --generator later.
    generator
        For csgm, pulse and ilo: a saved generator, or a function that returns one, as FILE.py:NAME.
    overwrite
        Replace existing outputs.
    """
    check_limits(training_steps=train_steps, minutes=minutes)
    instrument = instrument_of(measuring)
    options = keywords(solving, check=False)  # the methods choose their own solvers

    from gsnr.evaluation.compare import DEFAULT_METHODS
    from gsnr.evaluation.methods import Method
    from gsnr.evaluation.sheet import SHEET_SUFFIXES
    from gsnr.evaluation.table import TABLE_FORMATS

    if solving.no_term:
        raise InputError("evaluate scores with and without the term; for one alone, give --methods no-term")
    if train is None and any(option is not None for option in (train_steps, minutes, network, save_models)):
        raise InputError("--train-steps, --minutes, --network and --save-models need --train; add it")
    scored = pictures.resolve()
    if train is not None and train.resolve() in (scored, scored.parent if pictures.is_file() else None):
        raise InputError("--train holds the pictures that are scored, which would flatter it; give others")
    if output is not None:
        check_destination(output, overwrite=overwrite, suffixes=TABLE_FORMATS)
    if sheet is not None:
        check_destination(sheet, overwrite=overwrite, suffixes=SHEET_SUFFIXES)
        if sheet.resolve() == scored or (sheet.exists() and sheet.resolve().parent == scored):
            raise InputError(f"{sheet} is one of the pictures; write the sheet somewhere else")
    names, maker = listed(methods) or DEFAULT_METHODS, generator and _generator(generator)
    kinds = [kind for name in names for kind in Method.of(name, options, maker).untrained.values()]
    if train is not None and not kinds:
        raise InputError(
            "none of these methods learns from --train; add gsnr-trained or a rival to --methods"
        )
    if save_models is not None:
        save_models.mkdir(parents=True, exist_ok=True)
        for kind in kinds:
            check_destination(save_models / f"{kind}.safetensors", overwrite=overwrite)

    instrument, training = completed_by(pictures, instrument), None
    if train is not None:
        steps = _DEFAULT_STEPS if train_steps is None and minutes is None else train_steps
        examples = list(read_pictures(train, instrument).values())
        training = gsnr.Training(
            examples, steps, minutes, network or "compact", seed=solving.seed or 0, device=solving.device
        )
    truths = {name: instrument.crop(picture) for name, picture in read_pictures(pictures, instrument).items()}
    try:
        with progress("evaluating") as report:
            evaluation = gsnr.evaluate(
                truths,
                instrument.operator,
                names,
                noise=instrument.noise or 0.0,
                training=training,
                generator=maker,
                progress=report,
                **options,
            )
    finally:  # hours of training outlive a later method's failure
        if training is not None and save_models is not None:
            _save_models(training.models.values(), save_models, overwrite)
    table = evaluation.table(per_picture)
    for line in table.lines():
        say(line)
    if output is not None:
        table.save(output, overwrite=overwrite)
    if sheet is not None:
        evaluation.save_sheet(sheet, overwrite=overwrite)
