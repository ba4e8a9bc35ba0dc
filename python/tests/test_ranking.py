import numpy as np
import pandas as pd
import pytest

import gpumf


@pytest.fixture(scope="module")
def shelves():
    """Users keep to one of ten shelves of 30 items, and go along it from a random place."""
    user, step = np.tile(np.arange(400), 12), np.repeat(np.arange(12), 400)
    item = 30 * (user % 10) + (np.random.default_rng(0).integers(30, size=400)[user] + step) % 30
    return pd.DataFrame({"user": user, "item": item, "time": 1_700_000_000 + 60 * np.arange(4800)})


def test_the_blend_finds_what_comes_next(shelves):
    train, test = shelves[:4400], shelves[4400:]
    model = gpumf.MatrixFactorization(factors=16, verbose=False).fit(train)
    assert [figure["rank"] for figure in model.held_out] == ["anytime", "next"]
    report = model.evaluate(test, against=model.recommend_table().to_pandas())
    assert report["ndcg"] > 0.9 > model.evaluate(test, rank="factors")["ndcg"]
    assert report["against"]["ndcg"] == pytest.approx(report["ndcg"])


@pytest.mark.parametrize("kind", [None, "item-knn", "user-knn"])
def test_sessions_candidates_and_similar_items_keep_to_the_shelf(shelves, kind, tmp_path):
    gpumf.MatrixFactorization(model=kind, verbose=False).fit(shelves).save(tmp_path / "model")
    model = gpumf.load(tmp_path / "model")
    session = model.recommend_for([33, 34, 35], 5, explain=True)
    assert {item // 30 for item, _ in session + model.similar_items(33, 5)} == {1}
    assert len(session.because) == 5 and set(session.because) <= {33, 34, 35}
    best = model.recommend(1, 1)[0][0]
    ordered = model.rerank({"user": [1, 1, 1], "item": [9999, 200, best]})
    assert [item for item, _ in ordered[1]] == [best, 200, 9999]
