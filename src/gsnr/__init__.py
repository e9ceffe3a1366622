"""Restore pictures from incomplete linear measurements.

The names in `__init__.pyi` are imported on first use, so that the command prints its help without torch.
"""

import lazy_loader

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
