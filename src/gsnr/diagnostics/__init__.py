"""Numbers about a set-up: what is seen, what can be predicted, and what is guaranteed."""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach(__name__, ["coverage", "predictability", "recovery", "spectrum"])
