"""Hands Python's containers and options to the library, whole columns at a time."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._native import Source

FilePath: TypeAlias = str | PathLike[str]

ROLES = ("user", "item", "rating", "time")
COLUMN_LISTS = ("columns", "categories", "numbers", "lists", "ignore")


def as_json(options: Mapping[str, Any]) -> str:
    """The options that are set. Columns may be given as a list, or as on the command line."""
    given = {name: value for name, value in options.items() if value is not None}
    for name in given.keys() & COLUMN_LISTS:
        given[name] = given[name].split(",") if isinstance(given[name], str) else [str(part) for part in given[name]]
    if "missing" in given:
        given["missing"] = [str(code) for code in several(given["missing"])]
    if isinstance(events := given.get("events"), Mapping | str):
        given["events"] = events.split(",") if isinstance(events, str) else [f"{k}={v}" for k, v in events.items()]
    return json.dumps(given, default=lambda number: number.item())


def is_several(ids: Any) -> bool:
    return not isinstance(ids, str | int | bytes) and isinstance(ids, Iterable)


def several(ids: Any) -> list[Any]:
    return list(ids) if is_several(ids) else [ids]


def is_table(data: Any) -> bool:
    """Whether this is a data frame, and not one column of one."""
    return hasattr(data, "columns")


def ratings(data: Any) -> Source:
    """Users, items, and perhaps ratings and times."""
    if hasattr(data, "tocoo"):
        matrix = data.tocoo()
        data = (matrix.row, matrix.col, matrix.data)
    if isinstance(data, tuple) and not _are_paths(data):
        return _positional(data)
    return _named(data) or _positional(_split(data))


def training_rows(data: Any) -> Source:
    """As `ratings`, and every index of a sparse matrix is an id."""
    if not hasattr(data, "tocoo"):
        return ratings(data)
    matrix = data.tocoo()
    rows, columns = (np.ascontiguousarray(part, np.uint32) for part in (matrix.row, matrix.col))
    return Source.numbered(rows, columns, floats(matrix.data), matrix.shape)


def tables(*given: Any) -> list[Source | None]:
    """Tables of users or items, each of which may be left out."""
    sources = [None if table is None or _are_paths(table) else _named(table) for table in given]
    if any(source is None and table is not None for source, table in zip(sources, given, strict=True)):
        raise ValueError("a table of users or items must be a data frame, a dict of columns or one path")
    return sources


def conditions(where: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """Pairs of a column and a value, from each column's value or values."""
    if empty := [column for column, values in where.items() if not several(values)]:
        raise ValueError(f"`where` has no value for {empty[0]!r}")
    return [(str(column), value) for column, values in where.items() for value in several(values)]


def floats(values: Any) -> NDArray[np.float32]:
    return np.ascontiguousarray(values, np.float32)


def vectors(values: Any) -> NDArray[np.float32]:
    if np.ndim(values) != 2:
        raise ValueError("expected a 2-D array with a vector in each row")
    return floats(values)


def examples(data: Any, labels: NDArray[np.float64] | None) -> Source:
    """Rows of features."""
    if hasattr(data, "tocsr"):
        matrix = data.tocsr()
        matrix.check_format()
        starts, indices = (np.ascontiguousarray(part, np.int64) for part in (matrix.indptr, matrix.indices))
        return Source.sparse(starts, indices, np.ascontiguousarray(matrix.data, np.float64), labels)
    source = _named(data) or _columns(enumerate(_split(data), start=1))
    return source if labels is None else source.labelled(labels)


def has_names(data: Any) -> bool:
    """Whether this is files, or a table whose columns have names."""
    is_frame = hasattr(data, "__arrow_c_stream__") or hasattr(data, "iloc")
    return is_frame or _are_paths(data) or (isinstance(data, str | PathLike | Mapping) and not hasattr(data, "tocsr"))


def _are_paths(data: Any) -> bool:
    return isinstance(data, list | tuple) and len(data) > 0 and isinstance(data[0], str | PathLike)


def _named(data: Any) -> Source | None:
    """Files, and tables whose columns have names."""
    if not has_names(data):
        return None
    if isinstance(data, str | PathLike):
        return Source.paths([data])
    if _are_paths(data):
        return Source.paths(data)
    if isinstance(data, Mapping):
        return _columns(data.items())
    try:
        return Source.stream(data.__arrow_c_stream__())
    except (AttributeError, ImportError, TypeError, ValueError):
        # pandas exports Arrow only with pyarrow installed, and only columns of one type.
        if not hasattr(data, "iloc"):
            raise
        return _columns(
            (name, column.astype(object).where(column.notna(), None) if column.hasnans else column)
            for name, column in data.items()
        )


def _split(rows: Any) -> tuple[NDArray[Any], ...]:
    """The columns of an array, or of a list of rows."""
    table = rows if isinstance(rows, np.ndarray) else np.array(rows, dtype=object)
    if table.ndim != 2:
        raise ValueError(f"expected a table, a sparse matrix, a 2-D array or a path, not {type(rows).__name__}")
    return tuple(np.asarray(table).T)


def _positional(columns: tuple[Any, ...]) -> Source:
    if not 2 <= len(columns) <= len(ROLES):
        raise ValueError("expected the columns user, item[, rating[, time]]; give a matrix as a SciPy sparse one")
    return _columns(zip(ROLES, columns, strict=False))


def _columns(columns: Iterable[tuple[Any, Any]]) -> Source:
    return Source.columns([(str(name), _column(values)) for name, values in columns])


def _column(values: Any) -> NDArray[Any]:
    """An array of `int64`, of `float64`, or of anything else to be read as text."""
    array = np.asarray(values, dtype=None if hasattr(values, "dtype") else object)
    if array.ndim == 2 or (array.dtype == object and isinstance(next(iter(array), None), np.ndarray)):
        # A vector per row. NumPy would print only the ends of a long one.
        return np.array([None if row is None else str(np.asarray(row).tolist()) for row in array], dtype=object)
    if array.dtype == object and set(map(type, array)) in ({int}, {float}):
        narrowed = np.array(array.tolist())
        # NumPy would round integers past 63 bits into floats.
        array = narrowed if narrowed.dtype.kind == "i" or isinstance(array[0], float) else array
    if array.dtype.kind in "biu" and array.max(initial=0) < 2**63:
        return np.ascontiguousarray(array, np.int64)
    return np.ascontiguousarray(array, np.float64) if array.dtype.kind == "f" else array
