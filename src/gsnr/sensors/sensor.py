"""How light became the numbers that were recorded."""

from dataclasses import dataclass

from gsnr.errors import check_number


@dataclass(frozen=True, kw_only=True)
class Sensor:
    """What lies between H x and y. Whatever is left as None is estimated from the measurements.

    Parameters
    ----------
    noise
        The standard deviation on each measurement, or on each part of a complex one, in their units.
    """

    noise: float | None = None

    def __post_init__(self) -> None:
        check_number("noise", self.noise, zero=True)
