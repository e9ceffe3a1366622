"""The fastest arithmetic that a device runs natively."""

import torch


def fast_precision(device: torch.device) -> torch.autocast:
    """Run convolutions in bfloat16 where the hardware has it; emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)
