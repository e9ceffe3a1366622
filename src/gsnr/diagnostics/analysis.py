"""What an instrument cannot see, how much of that can be predicted, and what the theory guarantees."""

import math
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
import torch
from torch import Tensor

from gsnr.diagnostics import windows
from gsnr.diagnostics.cone import missing_cone
from gsnr.diagnostics.convergence import Trial, convergence
from gsnr.diagnostics.coverage import mean_colour
from gsnr.diagnostics.findings import Analysis, plain, verdict
from gsnr.diagnostics.predictability import draw_fields, field_mean_error
from gsnr.diagnostics.spectrum import graph_curves, mode_pictures
from gsnr.diagnostics.tabulated import tabulated
from gsnr.errors import InputError, check_whole
from gsnr.graphs.named import GraphLike, as_graph
from gsnr.linalg.arrays import Data, rms, single
from gsnr.linalg.contexts import plain_mode
from gsnr.modes.base import check_count
from gsnr.modes.select import mode_count
from gsnr.modes.spectrum import Spectrum
from gsnr.objective.fidelity import CONTRAST, Fidelity
from gsnr.objective.problem import Problem
from gsnr.operators.base import Operator, brief_settings, check_operator
from gsnr.predictors.field import field_weight
from gsnr.restoration.reconstructor import Setup
from gsnr.restoration.restorer import Restorer
from gsnr.restoration.settings import Options, Progress, Settings, silent
from gsnr.restoration.simulation import add_noise
from gsnr.restoration.terms import term_graph
from gsnr.sensors.sensor import Sensor

_BLUR_NOISE = 0.01  # of the peak; without any, a blur would seem to lose nothing
_CLEAR_LEAD = 0.02  # a graph has to miss this much less to displace the first one
_OPTIONS = ("noise", "sensor", "model", "denoiser", "modes", "gamma", "gamma_graph", "seed")


@plain_mode()
def analyze(
    operator: Operator,
    pictures: Data | Sequence[Data] | None = None,
    *,
    graphs: Sequence[GraphLike] | None = None,
    window: int | None = None,
    samples: int | None = None,
    names: Sequence[str] | None = None,
    progress: Progress = silent,
    **options: Unpack[Options],
) -> Analysis:
    """What an instrument cannot see, how much of that can be predicted, and what the theory guarantees.

    Parameters
    ----------
    operator
        The instrument.
    pictures
        True pictures of its shape. Without them, a Gaussian field stands in.
    graphs
        The graphs to compare.
    window, samples
        The side and the number of the windows that are studied.
    names
        A label for each picture.
    progress
        Called with the fraction done.
    **options
        Of `Settings`: noise, sensor, model, denoiser, modes, gamma, gamma_graph and seed.
    """
    settings = _checked(operator, options, window, samples)
    seen, seed = windows.window_of(operator, window), settings.seed
    truth, peak, sources = _windows(operator, seen, pictures, samples, names)
    contrast = CONTRAST if truth is None else rms(truth - mean_colour(truth, seen.space.dimensions))
    noise = (
        _BLUR_NOISE * (seen.threshold > 0) if settings.white_noise is None else settings.white_noise / peak
    )
    subject = windows.stand_in(seen.at_noise(noise / contrast) if seen.threshold else seen)
    if seen.structure.kspace or seen.structure.rays:  # its gains fade, so what the noise drowns is unseen
        evened = seen.scene().operator
        subject = tabulated(evened.at_noise(noise / contrast / evened.norm))
    generator = torch.Generator().manual_seed(seed)
    compared = _graphs(subject, graphs)

    networks: Options = {"model": settings.model, "denoiser": settings.denoiser, "device": "cpu"}
    restorer = Restorer(seen, **networks | {"noise": noise, "peak": 1.0, "solver": "pgd", "term": False})
    shown = _synthetic(subject, generator) if truth is None else truth
    setups = [restorer.prepare(add_noise(seen.forward(x), seen, noise, generator)[0]) for x in shown.split(1)]
    predictions = torch.cat([setup.scene.crop(setup.start) for setup in setups])
    if subject.structure.border == "periodic" and not seen.direct:
        predictions, shown = [windows.tapered(x, shown, seen.space.dimensions) for x in (predictions, shown)]
    truth = None if truth is None else shown

    spectra: dict[str, Spectrum] = {}
    curves: dict[str, dict[str, Any]] = {}
    for name, graph in compared.items() if subject.nullity != 0 else ():
        progress((1 + len(curves)) / (len(compared) + 2))
        spectra[name] = Spectrum(subject, graph)
        weight = field_weight(graph, noise, contrast)
        curves[name] = graph_curves(spectra[name], math.sqrt(weight), truth, predictions, seed)
        if truth is not None:
            curves[name]["field_mean_error"] = field_mean_error(spectra[name], truth, noise, weight, seed)
    summary = _summary(operator, subject, curves, truth, settings.modes)
    summary["predictor"] = None if truth is None else setups[0].choices["predictor"]

    progress((1 + len(compared)) / (len(compared) + 2))
    spectrum, one = spectra.get(summary["graph"]), len(shown) // 2
    trial = _trial(subject, shown[one, None], predictions[one, None], setups[one], generator)
    solving = convergence(trial, spectrum, summary["p_in_window"], settings.gamma, settings.gamma_graph, seed)
    solving["denoiser"]["name"] = setups[0].choices["denoiser"]
    kernel = seen.structure.kernel
    cone = (
        missing_cone(kernel, seen.space.spacing, subject.threshold)
        if seen.space.is_volume and kernel is not None and seen.threshold
        else None
    )
    numbers = {
        "verdict": verdict(plain(summary), solving["runs"]) + (cone.words() if cone else []),
        "missing_cone": cone and cone.numbers,
        "summary": summary,
        "instrument": brief_settings(operator) | {"shape": operator.shape, "noise": noise * peak},
        "studied": {"shape": seen.shape, "windows": len(shown), "pictures": sources, "peak": peak},
        "graphs": curves,
        "convergence": solving,
    }
    return Analysis(
        plain(numbers),
        {} if spectrum is None else mode_pictures(spectrum, seed),
        cone.section if cone else None,
    )


def _checked(operator: Operator, options: Options, window: int | None, samples: int | None) -> Settings:
    check_operator(operator)
    for name in options.keys() - set(_OPTIONS):
        raise InputError(f"analyze has no option {name!r}; of restore's it takes {', '.join(_OPTIONS)}")
    check_whole("window", window, 8)
    check_whole("samples", samples)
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
        pictures = torch.cat(
            [operator.space.batch(x)[0] for x in pictures] or [torch.empty(0, *operator.shape)]
        )
    whole = operator.space.batch(pictures)[0].detach().cpu()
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
    return single(x / peak), peak, sources


def _graphs(subject: Operator, graphs: Sequence[Any] | None) -> dict[str, Any]:
    """By name. The first is the one to prefer where the pictures do not say otherwise."""
    if graphs is not None and not (isinstance(graphs, list | tuple) and graphs):
        raise InputError('graphs is a list of names, Graphs or Laplacians, such as ["4nn", "8nn"]')
    named: dict[str, Any] = {}
    for given in graphs or (term_graph(subject), "4nn", "8nn"):
        graph = as_graph(given, subject.space, subject.structure.border)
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
        errors = {key: curves[key]["field_mean_error"] * (1 - _CLEAR_LEAD * (key == name)) for key in curves}
        name = min(errors, key=errors.__getitem__)
    curve, scale = curves[name], operator.space.size / subject.space.size
    # Only a mask differs from place to place, and it knows its own count.
    nullity = (operator.structure.observed is not None and operator.nullity) or round(
        curve["nullity"] * scale
    )
    p, rule = curve["algorithm_1"][kind].values()
    p = p * nullity / curve["nullity"]
    if modes not in (None, "auto"):
        p, rule = mode_count(modes, operator.space.size), "given"
        check_count(p, nullity)
    p_window = p * curve["nullity"] / nullity
    varying = None if truth is None else truth - mean_colour(truth, subject.space.dimensions)
    return {
        "unseen_share": nullity / operator.space.size,
        "unseen_variance_share": None
        if varying is None
        else (rms(subject.null_part(varying)) / rms(varying)) ** 2,
        "threshold": subject.threshold or None,
        "predictable_share": (curve["field_r2"] if truth is None else curve["predictor"]["r2_centred"])[-1],
        "graph": name,
        "p": max(round(p), 1),
        "p_fraction": p / operator.space.size,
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
    fidelity = Fidelity(subject, y, Sensor(noise=levels.noise))
    pictures = fidelity.pinv(levels.contrast), setup.scene.crop(setup.mean), prediction
    return Trial(truth, Problem(fidelity), *pictures, lambda x: solver.denoiser(x, strength), strength)
