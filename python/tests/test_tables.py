import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import gpumf

RANDOM = np.random.default_rng(0)
CLICKS = pd.DataFrame(
    [(user, item) for user in range(200) for item in range(user % 2, 60, 2) if RANDOM.random() < 0.4],
    columns=["user", "item"],
)
VECTORS = RANDOM.normal(size=(70, 1200)) + np.arange(70)[:, None] % 2 * RANDOM.normal(size=1200)


def fit(**tables):
    return gpumf.MatrixFactorization(factors=4, regularization=5, verbose=False).fit(CLICKS, **tables)


@pytest.mark.parametrize(
    "items",
    [
        {"item": np.arange(70), "image": VECTORS},
        pd.DataFrame({"item": range(70), "image": list(VECTORS)}),
        pl.DataFrame({"item": range(70), "image": VECTORS}),
        pd.DataFrame({"kind": ["a", "b"] * 35}, index=pd.Index(list(range(70)), name="item")),
    ],
)
def test_new_items_are_listed_by_their_columns(items):
    lists = pickle.loads(pickle.dumps(fit(items=items))).recommend(n=3, allow=range(60, 70))
    assert all(item % 2 == user % 2 for user, best in lists.items() for item, _ in best)


def test_conditions_titles_and_updates():
    items = pd.DataFrame({"item": range(70), "title": [f"Film {at}" for at in range(70)], "year": [1990, 2000] * 35})
    model = fit(items=items, users={"user": range(210), "group": ["x", "y"] * 105})
    assert {item % 2 for item, _ in model.recommend(205)} == {1}
    assert {item % 2 for item, _ in model.recommend(0, where={"year": 2000})} == {1}
    assert [item for item, _ in model.recommend(0, filter=model.filter(allow=[61, 62], where={"year": [2000]}))] == [61]
    table = model.recommend_table([0]).to_pandas()
    assert list(table["name"]) == [f"Film {item}" for item in table["item"]]
    model.partial_fit(items={"item": [99], "title": ["Film 99"], "year": [2020]})
    assert [item for item, _ in model.recommend(0, where={"year": 2020})] == [99]
    with pytest.raises(ValueError, match="no item in common"):
        fit(items={"item": ["a", "b", "c"], "kind": ["x", "x", "y"]})
