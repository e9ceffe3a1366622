"""What an instrument cannot see, how much of that can be predicted, and what the theory guarantees."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gsnr.diagnostics import windows
from gsnr.diagnostics.convergence import Trial, convergence
from gsnr.diagnostics.coverage import mean_colour
from gsnr.diagnostics.curves import graph_curves, mode_pictures
from gsnr.diagnostics.findings import Analysis, plain, verdict
from gsnr.diagnostics.predictability import draw_fields, field_mean_error
from gsnr.diagnostics.spectrum import Spectrum
from gsnr.errors import InputError
from gsnr.graphs.named import as_graph
from gsnr.linalg.contexts import plain_mode
from gsnr.modes.base import check_count
from gsnr.modes.select import mode_count
from gsnr.operators.base import Operator, check_operator
from gsnr.plan import Setup
from gsnr.predictors.field import field_weight
from gsnr.problem import Problem
from gsnr.progress import Progress, silent
from gsnr.restorer import Restorer
from gsnr.settings import Settings
from gsnr.simulation import add_noise
from gsnr.terms import term_graph
from gsnr.training.losses import CONTRAST

_BLUR_NOISE = 0.01  # of the peak; without any, a blur would seem to lose nothing
_CLEAR_LEAD = 0.02  # a graph has to miss this much less to displace the first one
_OPTIONS = ("noise", "model", "denoiser", "modes", "gamma", "gamma_graph", "seed")


@plain_mode()
def analyze(
    operator: Operator,
    pictures: Any = None,
    *,
    graphs: Sequence[Any] | None = None,
    window: int | None = None,
    samples: int | None = None,
    names: Sequence[str] | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Analysis:
    """Study `operator` on true `pictures` of its shape, or with none on a Gaussian field.

    It compares `graphs` on `samples` windows of the side `window`. `names` label the pictures. The options
    are `restore`'s noise, model, denoiser, modes, gamma, gamma_graph and seed.
    """
    settings = _checked(operator, options, window, samples)
    seen = windows.window_of(operator, window)
    truth, peak, sources = _windows(operator, seen, pictures, samples, names)
    contrast = CONTRAST if truth is None else (truth - mean_colour(truth)).abs().square().mean().sqrt().item()
    noise = _BLUR_NOISE * (not seen.exact_null) if settings.noise is None else settings.noise / peak
    subject = windows.stand_in(seen.at_noise(noise / contrast))
    generator = torch.Generator().manual_seed(settings.seed)
    compared = _graphs(subject, graphs)

    networks = {"model": settings.model, "denoiser": settings.denoiser}
    restorer = Restorer(seen, noise=noise, peak=1.0, solver="pgd", term=False, device="cpu", **networks)
    shown = _synthetic(subject, generator) if truth is None else truth
    setups = [restorer.prepare(add_noise(seen.forward(x), seen, noise, generator)[0]) for x in shown.split(1)]
    predictions = torch.cat([setup.scene.crop(setup.start) for setup in setups])
    if subject.border == "periodic" and not seen.direct:
        predictions, shown = windows.tapered(predictions, shown), windows.tapered(shown, shown)
    truth = None if truth is None else shown

    spectra: dict[str, Spectrum] = {}
    curves: dict[str, dict[str, Any]] = {}
    for name, graph in compared.items() if subject.nullity != 0 else ():
        progress((1 + len(curves)) / (len(compared) + 2))
        spectra[name] = Spectrum(subject, graph)
        weight = field_weight(graph, noise, contrast)
        curves[name] = graph_curves(spectra[name], math.sqrt(weight), truth, predictions, settings.seed)
        if truth is not None:
            curves[name]["field_mean_error"] = field_mean_error(
                spectra[name], truth, noise, weight, settings.seed
            )
    summary = _summary(operator, subject, curves, truth, settings.modes)
    summary["predictor"] = None if truth is None else setups[0].choices["predictor"]

    progress((1 + len(compared)) / (len(compared) + 2))
    spectrum, middle = spectra.get(summary["graph"]), len(shown) // 2
    trial = _trial(
        subject, shown[middle : middle + 1], predictions[middle : middle + 1], setups[middle], generator
    )
    solving = convergence(
        trial, spectrum, summary["p_in_window"], settings.gamma, settings.gamma_graph, settings.seed
    )
    solving["denoiser"]["name"] = setups[0].choices["denoiser"]
    numbers = {
        "verdict": verdict(plain(summary), solving["runs"]),
        "summary": summary,
        "instrument": {
            key: value for key, value in operator.settings().items() if isinstance(value, str | int)
        }
        | {"shape": operator.shape, "noise": noise * peak},
        "studied": {"shape": seen.shape, "windows": len(shown), "pictures": sources, "peak": peak},
        "graphs": curves,
        "convergence": solving,
    }
    return Analysis(plain(numbers), {} if spectrum is None else mode_pictures(spectrum, settings.seed))


def _checked(
    operator: Operator, options: dict[str, Any], window: int | None, samples: int | None
) -> Settings:
    check_operator(operator)
    for name in options.keys() - set(_OPTIONS):
        raise InputError(f"analyze has no option {name!r}; of restore's it takes {', '.join(_OPTIONS)}")
    for name, value, least in (("window", window, 8), ("samples", samples, 1)):
        if value is not None and not (isinstance(value, Integral) and value >= least):
            raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    if options.get("gamma_graph") == 0:
        raise InputError("gamma_graph must be above 0 here; the report shows the case without it anyway")
    return Settings.of(options)


def _synthetic(subject: Operator, generator: torch.Generator) -> Tensor:
    field = draw_fields(subject, term_graph(subject), 1, generator)
    return 0.5 + field * (CONTRAST / field.std())


def _windows(
    operator: Operator, seen: Operator, pictures: Any, samples: int | None, names: Sequence[str] | None
) -> tuple[Tensor | None, float, list[str]]:
    """Windows of the pictures over their peak, that peak, and the names of the pictures used."""
    if pictures is None:
        return None, 1.0, []
    if isinstance(pictures, list | tuple):
        pictures = (
            torch.cat([operator.pictures(x)[0] for x in pictures])
            if pictures
            else torch.empty(0, *operator.shape)
        )
    whole = operator.pictures(pictures)[0].detach().cpu()
    if not whole.isfinite().all():
        raise InputError("the pictures hold NaN or infinity; replace those values")
    if names is not None and len(names) != len(whole):
        raise InputError(f"there are {len(names)} names for {len(whole)} pictures; give one for each")
    cuts = windows.cut_windows(whole, seen, samples or windows.sample_count(seen))
    if not cuts:
        raise InputError("there is no picture that is not blank; give some with detail, or none")
    x = torch.stack(list(cuts.values()))
    peak = x.abs().max().item()
    sources = [
        str(names[index]) if names else f"picture {index + 1}" for index in sorted({key[0] for key in cuts})
    ]
    return (x / peak).to(torch.complex64 if x.is_complex() else torch.float32), peak, sources


def _graphs(subject: Operator, graphs: Sequence[Any] | None) -> dict[str, Any]:
    """By name. The first is the one to prefer where the pictures do not say otherwise."""
    if graphs is not None and not (isinstance(graphs, list | tuple) and graphs):
        raise InputError('graphs is a list of names, Graphs or Laplacians, such as ["4nn", "8nn"]')
    named: dict[str, Any] = {}
    for given in graphs or (term_graph(subject), "4nn", "8nn"):
        graph = as_graph(given, subject.shape, subject.border)
        named[graph.name if graph.name not in named else f"{graph.name} ({len(named) + 1})"] = graph
    return named


def _summary(
    operator: Operator, subject: Operator, curves: dict[str, Any], truth: Tensor | None, modes: Any
) -> dict[str, Any]:
    if not curves:
        return {"unseen_share": 0.0, "predictable_share": None, "graph": None, "p": 0, "p_in_window": 0}
    kind, name = "marginal" if truth is None else "empirical", next(iter(curves))
    if truth is not None:
        # Coverage alone would favour a graph that gathers what is easy to guess, like a mosaic's brightness.
        errors = {
            key: curve["field_mean_error"] * (1 - _CLEAR_LEAD * (key == name))
            for key, curve in curves.items()
        }
        name = min(errors, key=errors.__getitem__)
    curve, scale = curves[name], operator.size / subject.size
    # Only a mask differs from place to place, and it knows its own count.
    nullity = (operator.observed is not None and operator.nullity) or round(curve["nullity"] * scale)
    p, rule = curve["algorithm_1"][kind].values()
    p = p * nullity / curve["nullity"]
    if modes not in (None, "auto"):
        p, rule = mode_count(modes, operator.size), "given"
        check_count(p, nullity)
    p_window = p * curve["nullity"] / nullity
    varying = None if truth is None else truth - mean_colour(truth)
    return {
        "unseen_share": nullity / operator.size,
        "unseen_variance_share": None
        if varying is None
        else ((subject.null_part(varying).norm() / varying.norm()) ** 2).item(),
        "threshold": None if subject.exact_null else subject.leak / subject.norm,
        "predictable_share": (curve["field_r2"] if truth is None else curve["predictor"]["r2_centred"])[-1],
        "graph": name,
        "p": max(round(p), 1),
        "p_fraction": p / operator.size,
        "p_in_window": max(round(p_window), 1),
        "rule": rule,
        "coverage": np.interp(p_window, curve["p"], curve["coverage"][kind]),
    }


def _trial(
    subject: Operator, truth: Tensor, prediction: Tensor, setup: Setup, generator: torch.Generator
) -> Trial:
    solver: Any = setup.solver
    levels, strength = setup.levels, solver.strengths[-1]
    y = add_noise(subject.forward(truth), subject, levels.noise, generator)
    # H⁺y, damped only as far as the noise demands.
    damping = max(levels.noise / levels.contrast, 1e-3 * subject.norm) ** 2 if subject.amplifies else 0.0
    start, mean = subject.inverse(y, damping), setup.scene.crop(setup.mean)
    return Trial(
        truth, Problem(subject, y), start, mean, prediction, lambda x: solver.denoiser(x, strength), strength
    )
