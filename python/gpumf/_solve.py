"""Half a sweep of ALS, on plain arrays."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._input import floats, vectors


def gram(factors: Any, *, device: str = "auto", threads: int | None = None) -> NDArray[np.float32]:
    """`factors.T @ factors`. The matrices of parts of the vectors add up to that of all."""
    matrix = vectors(factors)
    return _native.gram(matrix, _native.Context(device, threads, None, None)).reshape(-1, matrix.shape[1])


def solve_rows(
    rows: Any,
    fixed: Any,
    *,
    regularization: float = 0.0,
    row_regularization: float = 1.0,
    confidence: float | None = None,
    gram: Any = None,
    start: Any = None,
    steps: int = 32,
    device: str = "auto",
    threads: int | None = None,
) -> NDArray[np.float32]:
    """The least-squares vector for each row of a SciPy sparse matrix, whose columns are the `fixed` vectors.

    A row with `n` entries pays `regularization * n + row_regularization` times its squared norm. With `confidence` the
    entries are clicks that weigh `1 + confidence * value`, and `gram` may stand for fixed vectors that are not given.
    """
    matrix, fixed = rows.tocsr(), vectors(fixed)
    problem = {
        "starts": np.ascontiguousarray(matrix.indptr, np.uintp),
        "indices": np.ascontiguousarray(matrix.indices, np.uint32),
        "values": floats(matrix.data),
        "columns": matrix.shape[1],
        "fixed": fixed,
        "regularization": regularization,
        "row_regularization": row_regularization,
        "confidence": confidence,
        "gram": None if gram is None else vectors(gram),
        "start": None if start is None else vectors(start),
        "steps": steps,
    }
    return _native.solve_rows(problem, _native.Context(device, threads, None, None)).reshape(-1, fixed.shape[1])
