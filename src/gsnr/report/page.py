"""Templates that escape everything, and pictures that live inside the page."""

import base64
import io
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from gsnr.diagnostics.findings import percent

PREVIEW_SIDE = 900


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
    return environment.get_template(template).render(**values)


def data_url(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def reduced(x: np.ndarray) -> np.ndarray:
    """(C, H, W) or (H, W) as one or three real planes that fit a page. Complex values show their size."""
    x = x[:, x.shape[1] // 2] if x.ndim == 4 else x  # a volume shows its middle slice
    planes = x.reshape(-1, *x.shape[-2:])
    factor = -(-max(planes.shape[1:]) // PREVIEW_SIDE)
    real = (np.abs(plane) if np.iscomplexobj(plane) else plane for plane in planes)
    small = np.stack([np.asarray(Image.fromarray(plane.astype(np.float32)).reduce(factor)) for plane in real])
    return small if len(small) == 3 else small.mean(0, keepdims=True)


def picture_url(planes: np.ndarray, low: float = 0.0, high: float = 1.0) -> str:
    """One or three planes as a PNG in which `low` is black and `high` is white."""
    levels = np.rint(((planes - low) / (high - low or 1)).clip(0, 1) * 255).astype(np.uint8)
    file = io.BytesIO()
    Image.fromarray(np.dstack(list(levels)) if len(levels) == 3 else levels[0]).save(
        file, "png", compress_level=3
    )
    return data_url(file.getvalue(), "image/png")
