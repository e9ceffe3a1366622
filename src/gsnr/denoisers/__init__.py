"""Denoisers: callables d(x, sigma) on real pictures (B, C, H, W), for noise of standard deviation sigma."""
