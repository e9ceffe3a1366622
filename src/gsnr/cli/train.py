"""gsnr train"""

from pathlib import Path
from typing import Literal

import gsnr
from gsnr.cli.console import progress, say
from gsnr.cli.instruments.imaging import Blurring
from gsnr.cli.options import UNSAID, Count, Measuring, Output, instrument_of
from gsnr.cli.pictures import completed_by, read_pictures
from gsnr.errors import InputError, check_limits
from gsnr.files import check_destination


def train(
    pictures: Path,
    /,
    *,
    output: Output,
    kind: Literal["auto", "predictor", "denoiser", "ar"] = "auto",
    network: Literal["compact", "unet", "lip-dncnn", "spectrum"] = "compact",
    minutes: float | None = None,
    epochs: float | None = None,
    noise_up_to: float | None = None,
    validation: float = 0.1,
    from_scratch: bool = False,
    seed: Count = 0,
    device: str | None = None,
    overwrite: bool = False,
    measuring: Measuring = UNSAID,
) -> None:
    """Train a model on true pictures, for gsnr restore --model. Run it again to resume after an interruption.

    Parameters
    ----------
    pictures
        A folder of true pictures, or one stack of them.
    output
        The model file, such as model.safetensors.
    kind
        auto is a predictor for --scale and --bayer, and otherwise ar: a denoiser trained in the solver.
    network
        compact, the paper's unet, lip-dncnn, or a fitted spectrum, which takes seconds.
    minutes
        How long to train. The default is 10, unless --epochs is given.
    epochs
        How many times to go through the pictures' pixels.
    noise_up_to
        Train for every noise level from --noise up to this one.
    validation
        The share of pictures held out, to weigh the term and to score the model.
    from_scratch
        Do not start from the shipped weights.
    seed
        Seeds the weights, the split and the patches.
    device
        cpu, cuda or cuda:1. By default a GPU if there is one.
    overwrite
        Replace an existing model file.
    """

    check_limits(minutes=minutes, epochs=epochs, seed=seed)
    instrument = instrument_of(measuring, required=kind != "denoiser")
    if instrument.kind is None:
        # A denoiser serves any instrument, but is validated on one.
        instrument = Blurring(blur="gaussian:1", shape=instrument.shape, noise=instrument.noise or 0.02)
    if output.suffix.lower() != ".safetensors":
        raise InputError(f"a model is a .safetensors file; write to {output.with_suffix('.safetensors')}")
    check_destination(output, overwrite=overwrite)
    instrument = completed_by(pictures, instrument)
    truths = list(read_pictures(pictures, instrument).values())

    from gsnr.training import distributed

    channels = max(len(truth) for truth in truths)
    truths = [truth.repeat(3, 0) if (len(truth), channels) == (1, 3) else truth for truth in truths]
    operator = instrument.operator(instrument.crop(max(truths, key=lambda truth: truth.size)).shape)
    noise = instrument.noise or 0.0
    checkpoint = output.with_suffix(".checkpoint")
    leads = distributed.rank() == 0
    if leads and checkpoint.exists():
        say(f"resuming from {checkpoint}")
    with progress("training") as report:
        model = gsnr.train(
            truths,
            operator,
            kind=kind,
            network=network,
            noise=(noise, noise if noise_up_to is None else noise_up_to),
            minutes=minutes,
            epochs=epochs,
            validation=validation,
            pretrained=not from_scratch,
            seed=seed,
            device=device,
            checkpoint=checkpoint,
            progress=(lambda record: report(min(record.fraction, 1))) if leads else None,
        )
    if not leads:
        return
    model.save(output, overwrite=overwrite)
    checkpoint.unlink(missing_ok=True)
    ours, default = model.validation["psnr"], model.validation["default_psnr"]
    say(f"wrote {output}, a {model.name} from {model.training['pictures']} pictures")
    say(f"{model.validation['pictures']} held-out pictures: {ours:.2f} dB with it, {default:.2f} dB without")
    if ours <= default:
        say("it does not beat the default yet; train for longer or on more pictures")
