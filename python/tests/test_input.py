import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.sparse import coo_array

from gpumf import MatrixFactorization


def fit(data, **read):
    return MatrixFactorization(factors=4, epochs=3, verbose=False).fit(data, **read)


def sparse(frame, width):
    return coo_array((frame.rating, (frame.user.to_numpy(width), frame.item.to_numpy(width))))


CONTAINERS = {
    "polars": pl.from_pandas,
    "arrow": pa.table,
    "categories": lambda frame: frame.astype({"user": "category", "item": "category"}),
    "text": lambda frame: frame.astype(str),
    "polars text": lambda frame: pl.from_pandas(frame).cast({"user": pl.String}).cast({"user": pl.Categorical}),
    "reordered": lambda frame: frame[["rating", "item", "user"]].set_axis(frame.index * 2 + 5),
    "dict": lambda frame: frame.to_dict("list"),
    "tuple": lambda frame: (frame.user, frame.item, frame.rating),
    "rows": lambda frame: list(frame.itertuples(index=False)),
    "array": lambda frame: frame.to_numpy(float),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_every_container_gives_the_same_model(ratings, name):
    np.testing.assert_array_equal(fit(CONTAINERS[name](ratings)).predict(ratings), fit(ratings).predict(ratings))


@pytest.mark.parametrize("width", [np.int32, np.int64])
def test_a_sparse_matrix_gives_the_model_of_its_indices(ratings, width):
    numbered = ratings.assign(user=ratings.user.factorize()[0], item=ratings.item.factorize()[0])
    np.testing.assert_array_equal(fit(sparse(numbered, width)).predict(numbered), fit(numbered).predict(numbered))


def test_files_give_the_same_model(ratings, tmp_path):
    ratings.to_csv(tmp_path / "ratings.csv.gz")
    ratings.set_axis(["a", "b", "c"], axis=1)[["c", "b", "a"]].to_parquet(tmp_path / "ratings.parquet")
    for model in fit(tmp_path / "ratings.csv.gz"), fit(str(tmp_path / "ratings.parquet"), columns=["a", "b", "c"]):
        np.testing.assert_array_equal(model.predict(ratings), fit(ratings).predict(ratings))
    with pytest.raises(FileNotFoundError):
        fit(tmp_path / "absent.csv")


@pytest.mark.parametrize("users", [[2**53, 2**53 + 1], [2**63 + 1, 2**63 + 2], ["007", "7"], [0.5, 1.5]])
def test_ids_come_back_as_they_went_in(users):
    back = fit(pd.DataFrame({"user": users, "item": ["x", "y"], "rating": [1, 2]})).users
    assert back == users and type(back[0]) is type(users[0])


def test_the_integer_and_its_text_are_one_user():
    model = fit({"user": ["1", "2"], "item": ["x", "y"], "rating": [1, 2]})
    assert model.recommend(1) == model.recommend("1") == model.recommend(np.int64(1))


@pytest.mark.parametrize(("column", "value"), [("rating", np.inf), ("item", None)])
def test_a_bad_cell_is_named(ratings, column, value):
    frame = ratings.astype(float)
    frame.loc[4, column] = value
    with pytest.raises(ValueError, match=f"row 5.*{column}"):
        fit(frame)
