"""Telling whole weights from damaged ones. A safetensors file has no checksum of its own."""

import hashlib
import json
from collections.abc import Mapping
from os import PathLike

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

_LONG_RUN = 2048  # bytes, half of the smallest block that a disk or a download loses


def read_tensors(path: str | PathLike[str]) -> dict[str, Tensor]:
    """Read, not mapped: Windows cannot replace a file while a tensor maps it."""
    return safetensors.torch.load_file(path, backend="pread")


def checksum(about: object, tensors: Mapping[str, Tensor]) -> str:
    """Of the JSON `about`, and of the tensors' bytes in the order of their names."""
    digest = hashlib.sha256(json.dumps(about).encode())
    for name in sorted(tensors):
        digest.update(tensors[name].cpu().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def has_hole(weights: Tensor) -> bool:
    """Whether a long run of zeros ends inside a filter. Training leaves only whole ones zero."""
    taps, zero = weights.shape[2:].numel(), (weights == 0).flatten().numpy()
    runs = np.flatnonzero(np.diff(zero, prepend=False, append=False)).reshape(-1, 2)
    long = runs[(runs[:, 1] - runs[:, 0]) * weights.element_size() >= _LONG_RUN]
    return bool((long % taps).any())
