"""What an analysis found: its numbers as strict JSON, and their meaning in plain words."""

import json
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gsnr.diagnostics.conditioning import Figure


@dataclass(frozen=True, eq=False)
class Analysis:
    """`numbers` is plain JSON, in which null stands for an infinite or undefined value."""

    numbers: dict[str, Any]
    modes: dict[str, np.ndarray]  # (C, h, w) pictures of the chosen graph's modes, by caption
    transfer: np.ndarray | None = None  # of a blurred volume: the gain over (kz, kx), with zero in the middle

    @property
    def verdict(self) -> list[str]:
        return self.numbers["verdict"]

    def to_json(self) -> str:
        return json.dumps(self.numbers, indent=1, allow_nan=False)


def plain(value: Any) -> Any:
    """Only what strict JSON has."""
    if isinstance(value, Figure):
        value = value.to_json()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def percent(share: float) -> str:
    """Rounded, but never to all or to nothing."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.1%}" if 0 < share < 0.02 or 0.98 < share < 1 else f"{share:.0%}"


def verdict(summary: dict[str, Any], runs: dict[str, Any]) -> list[str]:
    unseen, predictable = summary["unseen_share"], summary["predictable_share"]
    if not unseen:
        return ["The instrument sees every direction of a picture, so nothing has to be guessed."]
    sight = "cannot see" if summary["threshold"] is None else "loses in the noise"
    lines = [f"The instrument {sight} {percent(unseen)} of the directions in which a picture can vary."]
    if summary["unseen_variance_share"] is not None:
        lines[0] += f" They hold {percent(summary['unseen_variance_share'])} of your pictures' variance."

    source = f"the predictor ({summary['predictor']})" if summary["predictor"] else "a linear predictor"
    where = (
        "On your pictures"
        if summary["predictor"]
        else "Under a Gaussian-field model, as no pictures were given"
    )
    if predictable is None:
        lines.append("These pictures have no variance there to predict.")
    elif predictable < 0.01:
        lines.append(f"{where}, {source} recovers none of that unseen variance, so it rests on the denoiser.")
    else:
        lines.append(f"{where}, {source} recovers {percent(predictable)} of that unseen variance.")

    why = "no other guesses your pictures clearly better"
    why = why if summary["predictor"] else "only pictures could show a better one"
    lines.append(
        f"Use the {summary['graph']} graph: {why}. For a hard cut, p = {summary['p']:,} modes cover "
        f"{percent(summary['coverage'])} of the unseen variance; by default a restoration needs no cut."
    )
    if runs["term"]["joined"]["standing"] == "refuted":
        lines.append(
            "No recovery guarantee holds: samples show that this denoiser can stretch errors too far."
        )
    else:
        lines.append("With the GSNR term a recovery bound survives every sample, which is not a proof of it.")
    return lines
