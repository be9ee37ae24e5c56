"""Rare-event regression and density ratios.

The public names are listed in ``__init__.pyi`` and load on first use, because importing
scikit-learn alone takes about a second.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
