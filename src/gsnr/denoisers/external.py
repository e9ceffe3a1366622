"""deepinv's pretrained denoisers."""

from functools import cache

import torch
from torch import Tensor

from gsnr.errors import InputError, import_extra
from gsnr.linalg.executor import Denoiser

EXTERNAL = {"drunet": "DRUNet", "dncnn": "DnCNN"}
_DNCNN_NOISE = 2 / 255  # the one level that its weights were trained for


@cache
def _pretrained(name: str, channels: int) -> torch.nn.Module:
    architecture = getattr(import_extra("deepinv.models", "deepinv"), EXTERNAL[name])
    try:
        return (
            architecture(in_channels=channels, out_channels=channels, pretrained="download")
            .eval()
            .requires_grad_(False)
        )
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"the weights of deepinv's {EXTERNAL[name]} could not be downloaded ({type(error).__name__}); "
            "go online once so that torch caches them, or leave the denoiser out to use the built-in one"
        ) from error


def external_denoiser(name: str) -> Denoiser:
    def denoise(x: Tensor, sigma: float) -> Tensor:
        planes = (x if x.shape[1] == 3 else x.reshape(-1, 1, *x.shape[-2:])).float()
        scale = _DNCNN_NOISE / sigma if name == "dncnn" else 1.0
        network = _pretrained(name, planes.shape[1]).to(x.device)
        return (network((planes - 0.5) * scale + 0.5, sigma).sub(0.5) / scale + 0.5).reshape(x.shape)

    return denoise
