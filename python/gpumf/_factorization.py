"""Matrix factorization of ratings or clicks."""

from __future__ import annotations

import json
import os
import threading
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from itertools import compress
from typing import Any, Literal, overload
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._input import (
    FilePath,
    as_json,
    conditions,
    is_several,
    is_table,
    ratings,
    several,
    tables,
    training_rows,
    vectors,
)
from ._lists import Ranking, UnknownIdWarning, rankings
from ._progress import Callback, Progress, Record, record

KNOWN = np.array(["both", "user", "item", "none"])
WANTED = {"allow", "deny", "where", "filter", "include_seen", "rank", "explain"}
NOT_OPTIONS = ("device", "threads", "gpu_memory", "verbose", "_model")
# Held while a model is updated, so that two threads lose none of each other's rows. A model itself has to pickle.
UPDATING: WeakKeyDictionary[MatrixFactorization, threading.RLock] = WeakKeyDictionary()


@dataclass(kw_only=True, eq=False, repr=False)
class MatrixFactorization:
    """A recommender. The options are those of `gpumf train`; any left as `None` gets a value that suits the data.

    Data is a pandas, polars or Arrow table, a dict of columns, a tuple or 2-D array of the columns
    `user, item[, rating[, time]]`, a SciPy sparse matrix, or one or more paths. Methods that take data also take the
    command line's input options, such as `columns=["buyer", "sku", "stars"]`.
    """

    model: str | None = None
    rank: str | None = None
    neighbours: int | None = None
    implicit: bool = False
    explicit: bool = False
    solver: str | None = None
    factors: int | None = None
    epochs: int | None = None
    learning_rate: float | None = None
    decay: float | None = None
    regularization: float | None = None
    confidence: float | None = None
    no_bias: bool = False
    order: str | None = None
    fade: float | None = None
    patience: int | None = None
    tolerance: float | None = None
    no_history: bool = False
    seed: int | None = None
    bias_learning_rate: float | None = None
    relative_rate: float | None = None
    bias_regularization: float | None = None
    row_regularization: float | None = None
    bias_row_regularization: float | None = None
    device: str = "auto"
    threads: int | None = None
    gpu_memory: int | None = None
    verbose: bool = True
    _model: _native.Model | None = field(default=None, init=False)

    @classmethod
    def from_factors(
        cls,
        user_factors: Any,
        item_factors: Any,
        *,
        users: Iterable[Any] | None = None,
        items: Iterable[Any] | None = None,
        device: str = "auto",
        threads: int | None = None,
    ) -> MatrixFactorization:
        """A model that scores by the inner products of these vectors. Without ids, the indices are the ids."""
        ids = [None if ids is None else list(ids) for ids in (users, items)]
        context = _native.Context(device, threads, None, None)
        model = _native.Model.from_factors((vectors(user_factors), vectors(item_factors)), ids[0], ids[1], context)
        return cls._around(model, json.loads(model.info())["options"], device, threads)

    def fit(
        self,
        data: Any,
        *,
        items: Any = None,
        users: Any = None,
        valid: Any = None,
        from_: MatrixFactorization | None = None,
        callback: Callback | None = None,
        **read: Any,
    ) -> MatrixFactorization:
        """Train, with any tables that describe the `items` and the `users`, and from the vectors of `from_` if given.

        `callback` gets each epoch's record, and may raise to stop.
        """
        job = {"tables": tables(users, items), "search": None, "start": from_ and from_._fitted()}
        return self._train(data, valid, job, callback, read)

    def tune(
        self,
        data: Any,
        *,
        items: Any = None,
        users: Any = None,
        valid: Any = None,
        folds: int | None = None,
        budget: float | None = None,
        **read: Any,
    ) -> MatrixFactorization:
        """Search the unset options for `budget` seconds, then train with the best."""
        return self._train(
            data, valid, {"tables": tables(users, items), "search": (folds, budget), "start": None}, None, read
        )

    def partial_fit(
        self, data: Any = None, *, items: Any = None, users: Any = None, force: bool = False, **read: Any
    ) -> MatrixFactorization:
        """Add rows, tables of items and users, or both; on a new model this is `fit`. `force` counts clicks again."""
        with UPDATING.setdefault(self, threading.RLock()):
            if self._model is None:
                return self.fit(data, items=items, users=users, **read)
            if data is None and items is None and users is None:
                raise TypeError("partial_fit needs rows, `items` or `users`")
            rows, described = None if data is None else training_rows(data), tables(users, items)
            with Progress(self.verbose, None) as progress:
                self._model = self._model.update(rows, described, as_json(read), force, self._context(progress))
        return self

    @overload
    def predict(self, data: Any, *, return_known: Literal[False] = False, **read: Any) -> NDArray[np.float32]: ...
    @overload
    def predict(
        self, data: Any, *, return_known: Literal[True], **read: Any
    ) -> tuple[NDArray[np.float32], NDArray[np.str_]]: ...
    def predict(self, data: Any, *, return_known: bool = False, **read: Any) -> Any:
        """A prediction per row. `return_known` adds `"both"`, `"user"`, `"item"` or `"none"` for each."""
        values, known = self._fitted().predict(ratings(data), as_json(read), self._context())
        if return_known:
            return values, KNOWN[known]
        if unknown := np.count_nonzero(known):
            message = f"{unknown} of {len(values)} rows have an unknown user or item; `return_known=True` tells which"
            warnings.warn(message, UnknownIdWarning, stacklevel=2)
        return values

    def filter(self, *, allow: Any = None, deny: Any = (), where: Mapping[str, Any] | None = None) -> _native.Filter:
        """Only the items in `allow` and those that meet `where`, never those in `deny`: prepared for many requests."""
        allowed = None if allow is None else self._ids(allow)
        if where:
            allowed = self._fitted().matching(conditions(where), allowed, self._context())
        return _native.Filter(allowed, self._ids(deny))

    def recommend(self, user: Any = None, n: int | None = None, **wanted: Any) -> Any:
        """The best `n` items: a `Ranking` for one user, and a dict of them for several or, by default, for all.

        All calls for lists take `allow`, `deny`, `where`, `filter`, `include_seen`, `rank` and `explain`.
        """
        users = None if user is None else several(user)
        return rankings(self._fitted().recommend(users, self._wanted(n, **wanted), self._context()), user, users)

    def recommend_table(self, users: Any = None, n: int | None = None, **wanted: Any) -> _native.Table:
        """The rows of `gpumf recommend`, for these users or for all, as an Arrow stream."""
        users = None if users is None else several(users)
        return self._fitted().recommend_table(users, self._wanted(n, **wanted), self._context())

    def recommend_for(self, history: Any, n: int | None = None, **options: Any) -> Any:
        """A `Ranking` for a session, given as its items, or a dict of them for the users of a table of rows.

        They go by those rows alone, and the model does not change.
        """
        wanted = self._wanted(n, **{name: options.pop(name) for name in options.keys() & WANTED})
        if self._is_session(history) and not options:
            return rankings(self._fitted().recommend_session(list(history), wanted, self._context()), "session")
        return rankings(self._fitted().recommend_for(ratings(history), as_json(options), wanted, self._context()))

    def rerank(
        self,
        candidates: Any,
        *,
        rank: str | None = None,
        explain: bool = False,
        include_seen: bool = False,
        **read: Any,
    ) -> dict[Any, Ranking]:
        """Each user's own rows of `candidates`, best first. None is dropped: unknown items come last."""
        wanted = self._wanted(None, rank=rank, explain=explain, include_seen=include_seen)
        return dict(rankings(self._fitted().order(ratings(candidates), as_json(read), wanted, self._context())))

    def similar_items(self, item: Any = None, n: int | None = None, **wanted: Any) -> Any:
        """The nearest other items: a `Ranking` for one item, and a dict of them for several or for all."""
        return rankings(*self._similar(True, self.items if item is None else item, self._wanted(n, **wanted)))

    def similar_users(self, user: Any, n: int | None = None, **wanted: Any) -> Any:
        """As `similar_items`, for users."""
        return rankings(*self._similar(False, user, self._wanted(n, items=False, **wanted)))

    def evaluate(
        self,
        data: Any,
        n: int | None = None,
        *,
        include_seen: bool = False,
        rank: str | None = None,
        against: Any = None,
        **read: Any,
    ) -> dict[str, Any]:
        """The measures of `gpumf evaluate --json`, with those of a baseline under `"baseline"`."""
        wanted, lists = (
            self._wanted(n, include_seen=include_seen, rank=rank),
            None if against is None else ratings(against),
        )
        return dict(json.loads(self._fitted().evaluate(ratings(data), lists, wanted, as_json(read), self._context())))

    def save(self, path: FilePath) -> None:
        """Write the model file, which the command line reads too."""
        self._fitted().save(path)

    def export(self, folder: FilePath) -> None:
        """Write vectors and ids, as `gpumf export` does."""
        self._fitted().export(folder)

    @property
    def users(self) -> list[Any]:
        """The users, in the order of `user_factors`."""
        return self._fitted().ids(False)

    @property
    def items(self) -> list[Any]:
        """The items, in the order of `item_factors`."""
        return self._fitted().ids(True)

    @property
    def user_factors(self) -> NDArray[np.float32]:
        """A copy of the users' vectors, one per row."""
        return self._fitted().vectors(False).reshape(-1, self.settings.get("factors", 1))

    @property
    def item_factors(self) -> NDArray[np.float32]:
        """A copy of the items' vectors, one per row."""
        return self._fitted().vectors(True).reshape(-1, self.settings.get("factors", 1))

    @property
    def user_biases(self) -> NDArray[np.float32]:
        """A copy of the users' biases."""
        return self._fitted().biases(False)

    @property
    def item_biases(self) -> NDArray[np.float32]:
        """A copy of the items' biases."""
        return self._fitted().biases(True)

    @property
    def mean(self) -> float:
        """The mean rating; zero for clicks and with `no_bias`."""
        return self._fitted().mean()

    @property
    def history(self) -> list[Record]:
        """Each epoch's time and losses."""
        return [record(self._fitted().measure(), *epoch) for epoch in self._fitted().history()]

    @property
    def settings(self) -> dict[str, Any]:
        """The options that the model was trained with, defaults filled in."""
        return dict(json.loads(self._fitted().info())["options"])

    @property
    def held_out(self) -> list[dict[str, Any]]:
        """The NDCG@10 of the lists on the rows that training held out, beside the factors alone and popularity."""
        return list(json.loads(self._fitted().info()).get("held_out", []))

    def __repr__(self) -> str:
        given = (
            f"{name}={value!r}" for name, value in self._options().items() if value is not None and value is not False
        )
        return f"MatrixFactorization({', '.join(given)})"

    @classmethod
    def _around(
        cls, model: _native.Model, options: dict[str, Any], device: str, threads: int | None
    ) -> MatrixFactorization:
        loaded = cls(**options, device=device, threads=threads)
        loaded._model = model
        return loaded

    def _ids(self, given: Any, items: bool = True) -> list[Any]:
        return self._fitted().ids_in(items, ratings(given), self._context()) if is_table(given) else several(given)

    def _wanted(
        self,
        n: int | None,
        *,
        allow: Any = None,
        deny: Any = None,
        where: Mapping[str, Any] | None = None,
        filter: _native.Filter | None = None,
        include_seen: bool = False,
        rank: str | None = None,
        explain: bool = False,
        items: bool = True,
    ) -> dict[str, Any]:
        return {
            "n": n,
            "allow": None if allow is None else self._ids(allow, items),
            "deny": [] if deny is None else self._ids(deny, items),
            "conditions": conditions(where or {}),
            "filter": filter,
            "include_seen": include_seen,
            "rank": rank,
            "explain": explain,
        }

    def _similar(self, items: bool, asked: Any, wanted: dict[str, Any]) -> tuple[list[Any], Any, list[Any], str]:
        """The arguments of `rankings`. An unknown id is an error on its own, and has an empty list among several."""
        model, ids = self._fitted(), several(asked)
        known = [not is_several(asked) or model.has(items, one) for one in ids]
        found = iter(model.similar(items, list(compress(ids, known)), wanted, self._context()))
        lists = [next(found) if is_known else (one, False, [], []) for one, is_known in zip(ids, known, strict=True)]
        return lists, asked, ids, "ids are unknown, and have empty lists"

    def _is_session(self, history: Any) -> bool:
        """Whether this is a flat list of items. Text in it never names a file, since it may come from a request."""
        if not (isinstance(history, list | tuple) or getattr(history, "ndim", None) == 1):
            return False
        first = next(iter(history), None)
        return not (is_several(first) or isinstance(first, os.PathLike))

    def _options(self) -> dict[str, Any]:
        return {option.name: getattr(self, option.name) for option in fields(self) if option.name not in NOT_OPTIONS}

    def _context(self, progress: Progress | None = None) -> _native.Context:
        return _native.Context(self.device, self.threads, self.gpu_memory, progress)

    def _fitted(self) -> _native.Model:
        if self._model is None:
            raise AttributeError("the model has not been trained; call `fit` first")
        return self._model

    def _train(
        self,
        data: Any,
        valid: Any,
        job: dict[str, Any],
        callback: Callback | None,
        read: dict[str, Any],
    ) -> MatrixFactorization:
        job |= {"data": training_rows(data), "valid": None if valid is None else ratings(valid)}
        with Progress(self.verbose, callback) as progress:
            options = as_json(self._options())
            self._model = _native.Model.fit(job, options, as_json(read), self._context(progress))
        return self
