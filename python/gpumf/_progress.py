"""Shows a running call's notices and epochs, and passes the epochs to a callback."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from typing import TypeAlias

Record: TypeAlias = dict[str, float]
Callback: TypeAlias = Callable[[Record], object]

REDRAW_SECONDS = 0.2


def record(measure: str, epoch: int, seconds: float, train: float, valid: float | None) -> Record:
    """An epoch, named as in the `history` of `gpumf train --json`."""
    losses = {f"train_{measure}": train} | ({} if valid is None else {f"valid_{measure}": valid})
    return {"epoch": epoch, "seconds": seconds, **losses}


class Progress:
    """A context manager that ends its line on the way out."""

    def __init__(self, verbose: bool, callback: Callback | None) -> None:
        self.verbose = verbose
        self.callback = callback
        self.line = ""
        self.drawn = time.monotonic()

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        self.end_line()

    def end_line(self) -> None:
        if self.line:
            print(f"\r{self.line}", file=sys.stderr)
            self.line = ""

    def notice(self, text: str) -> None:
        self.end_line()
        if self.verbose:
            print(text, file=sys.stderr)

    def epoch(self, epoch: int, total: int, seconds: float, measure: str, train: float, valid: float | None) -> None:
        if self.verbose:
            self.line = f"epoch {epoch}/{total}: train {measure} {train:.4f}"
            self.line += "" if valid is None else f", valid {valid:.4f}"
            if time.monotonic() - self.drawn > REDRAW_SECONDS:
                print(f"\r{self.line}", end="", file=sys.stderr, flush=True)
                self.drawn = time.monotonic()
        if self.callback:
            self.callback(record(measure, epoch, seconds, train, valid))
