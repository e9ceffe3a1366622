"""A trained model, the one safetensors file that holds it, and those that come with gsnr."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from os import PathLike
from typing import Any

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from gsnr.errors import GsnrError, InputError
from gsnr.files import write_bytes
from gsnr.linalg.contexts import Unfilled, plain_mode
from gsnr.linalg.executor import Executor
from gsnr.models.integrity import checksum, has_hole, read_tensors
from gsnr.networks.catalogue import ARCHITECTURES, Custom, describe
from gsnr.operators.base import Operator
from gsnr.space import Space

FORMAT_VERSION = 1
_STORED = ("kind", "operator", "graph", "training", "validation")
_SAME_NUMBERS = 1e-3  # of the largest; a kernel saved as text and read again is the same kernel
_FOLDER = files("gsnr") / "weights"


@dataclass(frozen=True, eq=False)
class Model:
    """A trained model, as `train` returns it.

    Parameters
    ----------
    kind
        "predictor", "denoiser", "ar" (a denoiser trained inside a solver) or a rival's name.
    network
        None for a fitted spectrum.
    operator
        The settings of the instrument that it was trained for, or None if it serves any.
    graph, training, validation
        JSON, described in the manual's page on training.
    """

    kind: str
    network: nn.Module | None
    operator: dict[str, Any] | None = None
    graph: dict[str, Any] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    validation: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.training.get("name", f"trained {self.kind}")

    def difference(self, operator: Operator) -> str | None:
        """The first way in which `operator` is not the one that this model was trained for."""
        channels = self.training.get("channels")
        if channels not in (None, operator.space.channels):
            return f"pictures with {channels} channels, but these have {operator.space.channels}"
        trained, given = self.operator or {}, operator.settings() if self.operator else {}
        for key in dict.fromkeys([*trained, *given]):
            if not _same(was := trained.get(key), now := given.get(key)):
                if _brief(was) == _brief(now) == "from a file":
                    return f"another {key}"
                return f"{key} {_brief(was)}, but this operator has {key} {_brief(now)}"
        return None

    def check(self, operator: Operator) -> None:
        if difference := self.difference(operator):
            raise InputError(
                f"the model was trained for {difference}; train one for this operator, or leave it out"
            )

    def save(self, path: str | PathLike[str], *, overwrite: bool = False, half: bool = False) -> None:
        """Write the model.

        Parameters
        ----------
        path
            A .safetensors file.
        overwrite
            Replace it if it exists.
        half
            Store the weights in float16, which loses nothing that bfloat16 arithmetic would use.
        """
        header: dict[str, Any] = {
            "format": FORMAT_VERSION,
            "network": self.network and describe(self.network),
        }
        header |= {key: getattr(self, key) for key in _STORED}
        tensors = {
            name: (value.half() if half and value.is_floating_point() else value).cpu().contiguous().clone()
            for name, value in (self.network.state_dict() if self.network else {}).items()
        }
        header["sha256"] = checksum(header, tensors)
        write_bytes(path, safetensors.torch.save(tensors, {"gsnr": json.dumps(header)}), overwrite=overwrite)

    @classmethod
    @plain_mode()
    def load(cls, path: str | PathLike[str], module: nn.Module | None = None) -> Model:
        """Read a model.

        Parameters
        ----------
        path
            Its file.
        module
            An instance of your own network, if it was trained with one.
        """
        try:
            header, tensors = _header(path), read_tensors(path)
            if _is_damaged(header, tensors):
                raise InputError(f"the model {path} is damaged: it is not as it was saved; copy it again")
            network = header["network"] and build_network(header["network"], tensors, module)
            return cls(network=network, **{key: header[key] for key in _STORED})
        except GsnrError:
            raise
        except OSError as error:
            raise InputError(f"cannot read the model {path}; check that the file exists") from error
        except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
            raise InputError(
                f"{path} is cut off, or is not a gsnr model; make it again with gsnr train"
            ) from error

    def executor(self, space: Space, symmetries: Sequence[int] = (0,)) -> Executor:
        """How its network runs on the pictures of `space`, averaged over `symmetries`."""
        apart = space.channels == 3 and not space.colour and "channels" not in self.training
        period = getattr(self.network, "period", 1)
        return Executor(period, symmetries=symmetries, apart=apart or space.is_volume)


def _header(path: str | PathLike[str]) -> dict[str, Any]:
    with safe_open(path, "pt") as file:
        header = json.loads((file.metadata() or {})["gsnr"])
    if header["format"] > FORMAT_VERSION:
        raise InputError(f"{path} has model format {header['format']}, from a newer gsnr; upgrade gsnr")
    return header


def _is_damaged(header: dict[str, Any], tensors: dict[str, Tensor]) -> bool:
    if "sha256" in header:
        return header["sha256"] != checksum({key: header[key] for key in header if key != "sha256"}, tensors)
    # Earlier files have no checksum. A user's own network may be pruned, so only ours are judged.
    return bool(tensors) and header["network"]["name"] != "custom" and any(map(has_hole, tensors.values()))


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, list) and np.shape(a) == np.shape(b) and np.asarray(a).dtype == float:
        return np.allclose(a, b, rtol=0, atol=_SAME_NUMBERS * np.abs(a).max())
    return bool(a == b)


def _brief(value: Any) -> str:
    return "none" if value is None else "from a file" if np.size(value) > 3 else str(value)


def build_network(
    description: dict[str, Any], tensors: dict[str, Tensor], module: nn.Module | None = None
) -> nn.Module:
    settings = dict(description)
    name = settings.pop("name")
    if name == "custom":
        if module is None:
            raise InputError(
                f"this model is a {settings['class']}; pass one as gsnr.Model.load(path, module)"
            )
        network: nn.Module = Custom(module)
        network.load_state_dict(tensors)
        return network.eval()
    # Each layer has a tensor and the meta device allocates none, so a small file cannot ask for much.
    if max(np.sum(settings.get("blocks", 0)), settings.get("depth", 0)) > len(tensors):
        raise ValueError("more layers than tensors")
    with torch.device("meta"), Unfilled():
        network = ARCHITECTURES[name](**settings)
    if any(tensors[name].shape != blank.shape for name, blank in network.state_dict().items()):
        raise ValueError("the tensors do not fit the architecture")
    # Weights keep the memory layout that they were trained in. Another would sum in another order, and
    # bfloat16 would blow that round-off up to a visible difference.
    with Unfilled():
        network.to_empty(device="cpu")
    network.load_state_dict(tensors)
    for part in network.modules():
        part.training = False  # not eval(), which would compute again the norms that the file holds
    return network.requires_grad_(False)


@cache
def shipped_model(name: str) -> Model:
    return Model.load(str(_FOLDER / f"{name}.safetensors"))


@cache
def _shipped_instruments() -> dict[str, Any]:
    return {file.name.partition(".")[0]: _header(str(file))["operator"] for file in _FOLDER.iterdir()}


def shipped_predictor(operator: Operator, relative_noise: float) -> Model | None:
    """The predictor for exactly this operator, if one ships and it was trained for this much noise."""
    settings = operator.structure.lattice and operator.settings()
    model = next(
        (shipped_model(name) for name, its in _shipped_instruments().items() if its == settings), None
    )
    return model if model and relative_noise <= model.training["relative_noise"] else None
