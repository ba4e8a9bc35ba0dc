"""Matrix factorization for recommenders, on any GPU or on the CPU."""

from __future__ import annotations

import atexit
import importlib
import json
import os
from typing import TYPE_CHECKING, Any

from . import _native
from ._factorization import MatrixFactorization
from ._input import FilePath
from ._lists import Ranking, UnknownIdWarning
from ._native import Filter
from ._solve import gram, solve_rows

if TYPE_CHECKING:
    from ._estimators import FMClassifier, FMRegressor

__all__ = [
    "FMClassifier",
    "FMRegressor",
    "Filter",
    "MatrixFactorization",
    "Ranking",
    "UnknownIdWarning",
    "gram",
    "load",
    "solve_rows",
]
__version__ = _native.VERSION

if "XDG_RUNTIME_DIR" not in os.environ:
    # With no desktop, Mesa's layer for choosing a screen's GPU prints errors that do not concern us.
    os.environ.setdefault("NODEVICE_SELECT", "1")

# A device that is still open when the driver's own exit handlers run can crash the process.
atexit.register(_native.close_devices)


def load(path: FilePath, *, device: str = "auto", threads: int | None = None) -> Any:
    """Open a model file, as a `MatrixFactorization`, an `FMClassifier` or an `FMRegressor`."""
    model = _native.Model.load(path, _native.Context(device, threads, None, None))
    options = json.loads(model.info())["options"]
    if "task" not in options:
        return MatrixFactorization._around(model, options, device, threads)
    from ._estimators import around

    return around(model, options, device, threads)


def __getattr__(name: str) -> Any:
    """Import the estimators and `ray` on first use, since only they need scikit-learn and Ray."""
    if name == "ray":
        return importlib.import_module(".ray", __name__)
    if name not in ("FMClassifier", "FMRegressor"):
        raise AttributeError(f"module 'gpumf' has no attribute {name!r}")
    from . import _estimators

    return getattr(_estimators, name)
