"""What a predictor hands on to the term and the solver."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor


@dataclass(frozen=True)
class Prediction:
    name: str
    picture: Tensor
    mean: Tensor  # the Gaussian-field mean that it corrects
    colour: float  # that field's `a`
    errors: dict[str, Any] | None  # a trained predictor's validated errors

    @property
    def trusted(self) -> dict[str, Any] | None:
        """Those errors, unless validation found the term of no use."""
        return self.errors if self.errors and self.errors["trust"] else None
