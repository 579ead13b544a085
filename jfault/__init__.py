"""Fault diagnosis for bearings and industrial processes with few labels or none."""

import lazy_loader

# The public names are listed in __init__.pyi. Each is imported when it is first used, so the command starts quickly.
_public, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version

        return version(__name__)
    return _public(name)
