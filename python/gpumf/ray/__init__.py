"""ALS on a Ray cluster, for data that is too large for one machine."""

from __future__ import annotations

import json
import os
import secrets
import shutil
from dataclasses import fields
from pathlib import Path
from typing import Any

try:
    from ._group import Group, Job, connect, free_gpus, node_cores
except ModuleNotFoundError as error:
    raise ImportError("training on a cluster needs Ray; install gpumf[ray]") from error

from .. import _native
from .._factorization import MatrixFactorization
from .._input import FilePath, as_json
from .._progress import Callback, Progress

__all__ = ["Trained", "fit"]


class Trained:
    """The `model`, and the workers, which keep the rows until `close` or the end of a `with` block."""

    def __init__(self, model: _native.Model, driver: _native.Driver, group: Group, verbose: bool) -> None:
        self.model = MatrixFactorization._around(model, json.loads(model.info())["options"], "auto", None)
        self._model, self._driver, self._group, self._verbose = model, driver, group, verbose

    def __enter__(self) -> Trained:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the workers. A later call for lists starts new ones, which read the data again."""
        self._group.close()

    @property
    def bytes_sent(self) -> int:
        """How much the workers have sent so far, to each other and to the driver."""
        return self._group.bytes_sent

    def write_recommendations(
        self, folder: FilePath, n: int = 10, *, allow: Any = None, deny: Any = None, include_seen: bool = False
    ) -> None:
        """Write everyone's list as Parquet, a part per worker, into a folder that all of them can reach.

        The folder appears whole or not at all. It may replace one of earlier lists, and no other.
        """
        target = Path(folder).resolve()
        if target.exists() and not all(path.match("lists-*.parquet") for path in target.iterdir()):
            raise FileExistsError(f"{folder} holds other files than earlier lists; choose another folder")
        wanted = self.model._wanted(n, allow=allow, deny=deny, include_seen=include_seen)
        staging = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
        new, old = staging / "new", staging / "old"
        new.mkdir(parents=True)
        try:
            parts = [(str(new / f"lists-{index:05}.parquet"), wanted) for index in range(self._group.count)]
            with Progress(self._verbose, None) as progress:
                self._driver.hand_out(self._model, not self._group.actors, progress)
                while self._group.each("write_lists", parts) is None:
                    self._driver.hand_out(self._model, True, progress)
            for unfinished in new.glob(".*"):
                unfinished.unlink()
            if target.exists():
                shutil.copymode(target, new)
                target.rename(old)
            new.rename(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)
            shutil.rmtree(staging, ignore_errors=True)


def fit(
    data: Any,
    *,
    workers: int | None = None,
    checkpoints: FilePath | None = None,
    resume: bool = False,
    device: str = "auto",
    threads: int | None = None,
    verbose: bool = True,
    callback: Callback | None = None,
    **options: Any,
) -> Trained:
    """Train by ALS on files or folders that every node can read, or on a Ray dataset.

    There is a worker for each free GPU, or else for each node. The `options` are those of `MatrixFactorization` and of
    its `fit`. After each epoch the run is saved in the folder `checkpoints`, from which a later call may `resume`.
    """
    if workers is not None and workers < 1:
        raise ValueError("`workers` must be 1 or more")
    if resume and checkpoints is None:
        raise ValueError("`resume` needs the folder of the `checkpoints`")
    settings = {field.name: options.pop(field.name, None) for field in fields(MatrixFactorization)}
    checkpoint = None if checkpoints is None else Path(checkpoints) / "model.checkpoint"
    if checkpoint:
        checkpoint.parent.mkdir(parents=True, exist_ok=True)
    connect()
    count, read = workers or free_gpus(device) or len(node_cores()), as_json(options)
    group = Group(count, Job(*_source(data, count), read, device, threads))
    try:
        with Progress(verbose, callback) as progress:
            driver = _native.Driver(group, as_json(settings), read, progress)
            model = driver.fit(checkpoint, resume, progress)
    except BaseException:
        group.close()
        raise
    if checkpoint:
        checkpoint.unlink(missing_ok=True)
    return Trained(model, driver, group, verbose)


def _source(data: Any, workers: int) -> tuple[list[str], list[Any]]:
    """The paths, or the blocks of a dataset in their order, which decides the latest of a pair's ratings."""
    if hasattr(data, "to_arrow_refs"):
        ordered = data.copy(data, _deep_copy=True)
        ordered.context.execution_options.preserve_order = True
        return [], ordered.repartition(4 * workers).materialize().to_arrow_refs()
    paths = list(data) if isinstance(data, list | tuple) else [data]
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise ValueError("the data must be paths or a Ray dataset; `ray.data.from_pandas` makes one of a frame")
    return [os.path.abspath(path) for path in paths], []
