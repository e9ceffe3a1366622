"""The weights that come with gsnr."""

from functools import cache
from importlib.resources import files

from gsnr.model import Model
from gsnr.operators.base import Operator

_FOLDER = files("gsnr") / "weights"


@cache
def shipped_model(name: str) -> Model:
    return Model.load(str(_FOLDER / f"{name}.safetensors"))


def shipped_predictor(operator: Operator, relative_noise: float) -> Model | None:
    """The predictor for exactly this operator, if one ships and it was trained for this much noise."""
    settings = operator.settings()
    if settings["kind"] == "downsample" and isinstance(settings["kernel"], str):
        name = f"x{settings['scale']}-{settings['kernel']}"
    else:
        name = settings["kind"]
    if not (_FOLDER / f"{name}.safetensors").is_file():
        return None
    model = shipped_model(name)
    suits = model.difference(operator) is None and relative_noise <= model.training["relative_noise"]
    return model if suits else None
