"""Fault diagnosis for bearings and industrial processes with few labels or none."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jfault.data.bearings import Orders
    from jfault.data.read import read
    from jfault.data.recording import Recording
    from jfault.errors import JfaultError
    from jfault.model.diagnosis import Diagnosis
    from jfault.model.evaluation import evaluate
    from jfault.model.model import Model, load
    from jfault.model.training import Sweep, sweep, train
    from jfault.ops.closure import transitive_closure
    from jfault.ops.mmd import mmd

# Names are imported when first used, so that the command starts quickly.
_HOMES = {
    "data.bearings": ("Orders",),
    "data.read": ("read",),
    "data.recording": ("Recording",),
    "errors": ("JfaultError",),
    "model.diagnosis": ("Diagnosis",),
    "model.evaluation": ("evaluate",),
    "model.model": ("Model", "load"),
    "model.training": ("Sweep", "sweep", "train"),
    "ops.closure": ("transitive_closure",),
    "ops.mmd": ("mmd",),
}

__all__ = [
    "Diagnosis",
    "JfaultError",
    "Model",
    "Orders",
    "Recording",
    "Sweep",
    "evaluate",
    "load",
    "mmd",
    "read",
    "sweep",
    "train",
    "transitive_closure",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"{__name__}.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
