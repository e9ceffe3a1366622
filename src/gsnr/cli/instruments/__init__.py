"""The registry of instruments. Each is a subclass of `Instrument`, with its options, reader and operator."""

import pkgutil

from gsnr.cli.instruments.base import Instrument

# The first whose option is given is the one meant, so one that can stand behind another comes after it.
_REGISTRY = (
    "imaging:Scaling",
    "imaging:Mosaic",
    "imaging:Missing",
    "sensing:MatrixSensing",
    "sensing:SinglePixel",
    "kspace:TrajectoryScan",
    "kspace:CartesianScan",
    "tomography:Tomography",
    "imaging:Blurring",
    "imaging:Noisy",
)
INSTRUMENTS: list[type[Instrument]] = [pkgutil.resolve_name(f"{__name__}.{entry}") for entry in _REGISTRY]
