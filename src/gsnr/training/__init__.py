"""Training: one loop, and the losses that turn it into each kind of model."""
