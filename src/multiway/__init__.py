"""Multi-way contingency tables: models, exact tests and mosaic displays."""

import lazy_loader

__version__ = "0.1.0"

# The public names are listed in `__init__.pyi` and imported on first use, for a quick start.
_imported, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    return globals().setdefault(name, _imported(name))
