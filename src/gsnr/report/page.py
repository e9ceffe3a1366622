"""Templates that escape everything, and pictures that live inside the page."""

import base64
import hashlib
import io
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from gsnr.diagnostics.findings import percent

# The one line of script that a page may run. Its policy names it by its hash, and so refuses any other.
_SLIDE = "this.parentNode.style.setProperty('--at', this.value + '%')"
_SLIDE_HASH = base64.b64encode(hashlib.sha256(_SLIDE.encode()).digest()).decode()


def number(value: float | None) -> str:
    """Three significant digits. None is what JSON has for infinity."""
    if value is None:
        return "∞"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e6 else f"{value:.3g}".replace("-", "−")


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gsnr.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "percent": percent, "count": "{:,}".format}
    return environment.get_template(template).render(slide=_SLIDE, slide_hash=_SLIDE_HASH, **values)


def data_url(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def picture_url(planes: np.ndarray, low: float = 0.0, high: float = 1.0) -> str:
    """One or three planes as a PNG in which `low` is black and `high` is white."""
    levels = np.rint(((planes - low) / (high - low or 1)).clip(0, 1) * 255).astype(np.uint8)
    file = io.BytesIO()
    Image.fromarray(np.dstack(list(levels)) if len(levels) == 3 else levels[0]).save(
        file, "png", compress_level=3
    )
    return data_url(file.getvalue(), "image/png")
