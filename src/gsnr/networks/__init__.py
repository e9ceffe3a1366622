"""Network architectures. Each maps pictures (B, C, H, W) and a noise level to pictures."""
