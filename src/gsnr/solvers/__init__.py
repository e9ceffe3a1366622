"""Solvers: generators of iterates for a `Problem`, and the one driver that runs them."""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach(__name__, ["diffusion", "dip", "pipelines"])
