"""Every method behind one interface: given an operator, a function from measurements to a picture."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from typing import Any

import torch
from torch import Tensor, nn

from gsnr.errors import InputError, check_choice
from gsnr.evaluation.rivals.end_to_end import END_TO_END, RivalInput
from gsnr.evaluation.rivals.generators import Layered
from gsnr.evaluation.rivals.latent import SEARCHES
from gsnr.evaluation.rivals.subspace import as_in_the_paper
from gsnr.evaluation.training import SUBSPACES, Training
from gsnr.models.model import Model
from gsnr.objective.fidelity import Fidelity
from gsnr.objective.problem import Problem
from gsnr.operators.base import Operator
from gsnr.restoration.restorer import Restorer
from gsnr.restoration.settings import (
    GENERATIVE_SOLVERS,
    GRADIENT_SOLVERS,
    SAMPLERS,
    SPLITTING_SOLVERS,
    Settings,
    applicable,
)
from gsnr.solvers.driver import run
from gsnr.solvers.pipelines import load_prior

Restore = Callable[[Tensor], Tensor]  # from one picture's measurements to the picture

_PLAIN = {"model": "none", "term": False}
_PRIORS: dict[str, dict[str, Any]] = {
    **{name: {"denoiser": name} for name in ("tv", "wavelet")},
    **{name: {"solver": name} for name in (*SPLITTING_SOLVERS, *GRADIENT_SOLVERS, *GENERATIVE_SOLVERS)},
}
# The methods that are `restore` with some options.
_PRESETS: dict[str, dict[str, Any]] = {
    "gsnr": {},
    "gsnr-trained": {"model": "trained"},
    "no-term": {"term": False},
    "predictor": {"solver": "none"},
    "field": {"solver": "none", "model": "none"},
    "pnp": _PLAIN,
    "ar": _PLAIN | {"denoiser": "trained-ar"},
    **{name: _PLAIN | options for name, options in _PRIORS.items()},
    **{f"{name}+gsnr": options for name, options in _PRIORS.items()},
}
METHODS = ("pinv", *_PRESETS, "pnp-paper", *SUBSPACES, *END_TO_END, *SEARCHES)
_TO_TRAIN = {("model", "trained"): "predictor", ("denoiser", "trained"): "denoiser"}
_TO_TRAIN |= {("denoiser", "trained-ar"): "ar"}


@dataclass(frozen=True, eq=False)
class Method:
    """One of METHODS, or the user's own `function(y, operator)`. `model` holds a rival's weights."""

    name: str
    options: dict[str, Any] = field(default_factory=dict)
    model: Any = None
    function: Callable[[Tensor, Operator], Any] | None = None

    @classmethod
    def of(cls, spec: Any, options: dict[str, Any], generator: Any = None) -> Method:
        """From a name, a Model or its path, a function, or {"method": one of those, **its own options}."""
        own = dict(spec) if isinstance(spec, Mapping) else {"method": spec}
        spec, model = own.pop("method", "gsnr"), None
        if callable(spec):
            return cls("function", function=spec)
        if _is_path(spec):
            spec = Model.load(spec)
        if isinstance(spec, Model):
            if spec.kind == "generator":
                raise InputError("a generator is no method; give it as the generator of csgm, pulse or ilo")
            if spec.kind in ("predictor", "denoiser", "ar"):
                spec, own = "gsnr", own | {"model": spec}
            else:
                spec, model = spec.kind, spec
        check_choice("method", spec, METHODS)
        if spec in SEARCHES and generator is not None:
            model = Model.load(generator) if _is_path(generator) else generator
            Layered.of(model.network if isinstance(model, Model) else model)
        method = cls(spec, options | _PRESETS.get(spec, {}) | own, model)
        settings = Settings.of(applicable(method.options))
        if settings.solver in SAMPLERS:
            load_prior(settings.diffusion_model)  # now, so that it neither fails late nor counts as time
        if spec in SUBSPACES and not (
            isinstance(settings.graph, str | None) and isinstance(settings.modes, float | None)
        ):
            raise InputError(f"{spec} trains on patches; give its graph by name, and its modes as a fraction")
        return method

    @property
    def untrained(self) -> dict[str | None, str]:
        """The kind of each model that it still needs, by the option that takes it."""
        kinds: dict[str | None, str] = {}
        if self.name in _PRESETS or self.name in ("pnp-paper", *SUBSPACES):
            for (option, word), kind in _TO_TRAIN.items():
                if isinstance(self.options.get(option), str) and self.options[option] == word:
                    kinds[option] = kind
        if self.model is None and self.name in (*SUBSPACES, *END_TO_END, *SEARCHES):
            kinds[None] = "generator" if self.name in SEARCHES else self.name
        return kinds

    def trained(self, training: Training, operator: Operator, noise: float, progress: Any = None) -> Method:
        subspace = {key: self.options[key] for key in ("graph", "modes") if self.options.get(key) is not None}
        models: dict[Any, Model] = {
            option: training.model(kind, operator, noise, **subspace, progress=progress)
            for option, kind in self.untrained.items()
        }
        model = models.pop(None, self.model)
        return replace(self, options=self.options | models, model=model)

    def on(self, operator: Operator, noise: float, peak: float) -> Restore:
        """For pictures whose white is `peak`, measured with this much noise."""
        if (function := self.function) is not None:
            return lambda y: torch.as_tensor(function(y, operator))
        if self.name in _PRESETS:
            restorer = Restorer(operator, **applicable({"noise": noise} | self.options))
            return lambda y: restorer(y).image
        if isinstance(self.model, Model):
            self.model.check(operator)
        network = self.model.network if isinstance(self.model, Model) else self.model
        rival: Restore
        if self.name in SEARCHES:
            rival = partial(self._search, network, operator)
        elif self.name in END_TO_END or self.name == "pinv":
            rival = partial(self._in_one_pass, network, operator, noise / peak)
        else:
            rival = as_in_the_paper(self.model, operator, noise / peak, self.options)

        def restore(y: Tensor) -> Tensor:
            if isinstance(network, nn.Module):
                network.to(y.device)
            return peak * rival(operator.measurements(y)[0] / peak).reshape(operator.shape)

        return restore

    def _in_one_pass(self, network: Any, operator: Operator, noise: float, y: Tensor) -> Tensor:
        given = RivalInput.of(operator, y, noise)
        return given.scene.crop(given.z if network is None else END_TO_END[self.name](network, given))

    def _search(self, generator: Any, operator: Operator, y: Tensor) -> Tensor:
        options = {key: self.options[key] for key in ("steps", "seed") if self.options.get(key) is not None}
        options |= {"rate": self.options["step"]} if self.options.get("step") else {}
        search: Any = SEARCHES[self.name](Layered.of(generator), **options)
        # A stage may begin on the picture that the last one ended on, which is no reason to stop.
        return run(search, Problem(Fidelity(operator, y)), operator.backward(y), tolerance=-1).x


def _is_path(spec: Any) -> bool:
    return isinstance(spec, PathLike) or (isinstance(spec, str) and spec.lower().endswith(".safetensors"))
