"""Denoisers: callables d(x, sigma) on real pictures (B, C, H, W), where sigma is the noise's standard deviation."""
