"""The PSF, from the blurred picture itself."""
