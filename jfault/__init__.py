"""Fault diagnosis for bearings and industrial processes with few labels or none."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jfault.data.bearings import Orders as Orders
    from jfault.data.descriptions import Descriptions as Descriptions
    from jfault.data.descriptions import read_descriptions as read_descriptions
    from jfault.data.read import read as read
    from jfault.data.recording import Recording as Recording
    from jfault.errors import JfaultError as JfaultError
    from jfault.model.batch import Failure as Failure
    from jfault.model.batch import diagnose_many as diagnose_many
    from jfault.model.diagnosis import Diagnosis as Diagnosis
    from jfault.model.evaluation import Evaluation as Evaluation
    from jfault.model.evaluation import evaluate as evaluate
    from jfault.model.model import Model as Model
    from jfault.model.model import load as load
    from jfault.model.training import Sweep as Sweep
    from jfault.model.training import prepare as prepare
    from jfault.model.training import sweep as sweep
    from jfault.model.training import train as train
    from jfault.model.transfer_check import check_transfer as check_transfer
    from jfault.ops.closure import lambda_cut as lambda_cut
    from jfault.ops.closure import transitive_closure as transitive_closure
    from jfault.ops.mmd import mmd as mmd

# Names are imported when first used, so that the command starts quickly.
_HOMES = {
    "data.bearings": ("Orders",),
    "data.descriptions": ("Descriptions", "read_descriptions"),
    "data.read": ("read",),
    "data.recording": ("Recording",),
    "errors": ("JfaultError",),
    "model.batch": ("Failure", "diagnose_many"),
    "model.diagnosis": ("Diagnosis",),
    "model.evaluation": ("Evaluation", "evaluate"),
    "model.model": ("Model", "load"),
    "model.training": ("Sweep", "prepare", "sweep", "train"),
    "model.transfer_check": ("check_transfer",),
    "ops.closure": ("lambda_cut", "transitive_closure"),
    "ops.mmd": ("mmd",),
}
__all__ = sorted(name for names in _HOMES.values() for name in names)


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
