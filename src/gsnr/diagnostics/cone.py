"""The missing cone: the frequencies around the optical axis that a widefield microscope does not pass."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gsnr.diagnostics.findings import percent
from gsnr.linalg.kernels import power

_SIDE = 129  # of the section
_LEAST_ANGLE = 3  # degrees


@dataclass(frozen=True, eq=False)
class Cone:
    section: np.ndarray  # the gain over (kz, kx) at ky = 0, with zero in the middle
    numbers: dict[str, Any]

    def words(self) -> list[str]:
        if (angle := self.numbers["half_angle"]) is None:
            return []
        units = "" if self.numbers["in_space"] else ", if the voxels are cubes"
        return [
            f"It has a missing cone of about {angle:.0f}° around the optical axis{units}: a flat layer's "
            f"place in z is not measured. On the axis the gain is {percent(self.numbers['axial_gain'])} of "
            "that beside the cone, and only positivity and the prior can fill it in."
        ]


def missing_cone(kernel: Tensor, spacing: Sequence[float] | None, threshold: float) -> Cone:
    """For a 3-D `kernel`. There is a cone if, at some kz, the gain is far higher off the axis than on it."""
    along = kernel.sum(1)  # the transform of a projection is a section through the transform
    section = torch.fft.fftshift(power(along, _SIDE, _SIDE).sqrt()).numpy()
    quarter = section[_SIDE // 2 :, _SIDE // 2 :]
    # Near kz = 0 the cone is narrower than a PSF of this depth can resolve.
    rows = [
        row for row in range(math.ceil(2 * _SIDE / len(kernel)), len(quarter)) if quarter[row].max() > 2e-3
    ]
    rows = [row for row in rows if quarter[row, 0] < quarter[row].max() / 2]
    depth, _, width = spacing or (1, 1, 1)
    # The cone's wall is where the gain has risen half way.
    walls = [np.argmax(quarter[row] > quarter[row].max() / 2) / width / (row / depth) for row in rows]
    angle = math.degrees(math.atan(np.median(walls))) if len(rows) >= 3 else 0.0
    found = angle >= _LEAST_ANGLE
    numbers = {
        "half_angle": angle if found else None,
        "axial_gain": float(np.median([quarter[row, 0] / quarter[row].max() for row in rows]))
        if found
        else None,
        "in_space": spacing is not None,
        "aspect": width / depth,
        "threshold": threshold,
    }
    return Cone(section, numbers)
