"""Lists as Python returns them."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

from ._input import is_several


class UnknownIdWarning(UserWarning):
    """Some results are for users or items that the model has never seen."""


class Ranking(list[tuple[Any, float]]):
    """`(id, score)` pairs, best first. `known` is false for an unknown user, who gets popular items.

    With `explain=True`, `because` has each entry's reason.
    """

    known = True
    because: Sequence[Any] = ()


def rankings(
    lists: list[Any],
    asked: Any = None,
    keys: list[Any] | None = None,
    fate: str = "users are unknown, and get popular items",
) -> Any:
    """One ranking if one id was `asked` for; otherwise a dict, keyed as the caller spelled the ids."""
    found = [Ranking(entries) for _, _, entries, _ in lists]
    for ranking, (_, known, _, because) in zip(found, lists, strict=True):
        if because or not known:
            ranking.known, ranking.because = known, because
    if unknown := sum(not ranking.known for ranking in found):
        warnings.warn(f"{unknown} of {len(lists)} {fate}", UnknownIdWarning, stacklevel=3)
    if asked is not None and not is_several(asked):
        return found[0]
    return dict(zip(keys or (query for query, *_ in lists), found, strict=True))
