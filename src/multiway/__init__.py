"""Multi-way contingency tables: models, exact tests and mosaic displays."""

import lazy_loader

__version__ = "0.1.0"

# The public names are listed in `__init__.pyi` and imported on first use, for a quick start.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
