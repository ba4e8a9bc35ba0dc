import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpumf
from gpumf import FMClassifier, FMRegressor


def test_a_grid_search_finds_the_model_with_pairs(visits, device):
    search = GridSearchCV(FMClassifier(epochs=5, device=device), {"model": ["linear", "fm"]}, scoring="roc_auc", cv=2)
    assert search.fit(*visits).best_params_ == {"model": "fm"} and search.best_score_ > 0.99


def test_a_pipeline_hands_over_sparse_rows(visits, device):
    table, labels = visits[0][["page", "screen"]], visits[1] * 3.0
    pipeline = clone(make_pipeline(OneHotEncoder(), FMRegressor(epochs=10, device=device)))
    assert pipeline.fit(table, labels).score(table, labels) > 0.9


@pytest.mark.parametrize("classes", [("no", "yes"), (-1, 1), (False, True)])
def test_classes_survive_pickles_and_files(visits, classes, tmp_path):
    labels = np.array(classes)[visits[1].astype(int)]
    model = FMClassifier().fit(visits[0], labels)
    model.save(tmp_path / "model")
    for copy in pickle.loads(pickle.dumps(model)), gpumf.load(tmp_path / "model"):
        np.testing.assert_array_equal(copy.predict(visits[0]), labels)
        np.testing.assert_array_equal(copy.predict_proba(visits[0]), model.predict_proba(visits[0]))


def test_misuse_is_refused(visits):
    with pytest.raises(NotFittedError):
        FMRegressor().predict(visits[0])
    with pytest.raises(ValueError, match="two"):
        FMClassifier().fit(visits[0], np.arange(2000) % 3)
    with pytest.raises(ValueError, match="one label for each row"):
        FMRegressor().fit(visits[0], [1, 2])


UNEQUAL = "rows are shuffled into batches, so a weight of 2 matches a repeated row only in expectation"
INAPPLICABLE = {
    "check_sample_weight_equivalence_on_dense_data": UNEQUAL,
    "check_sample_weight_equivalence_on_sparse_data": UNEQUAL,
}


@parametrize_with_checks(
    [FMClassifier(device="cpu"), FMRegressor(device="cpu")], expected_failed_checks=lambda _: INAPPLICABLE
)
def test_the_contract_of_scikit_learn(estimator, check):
    check(estimator)


def test_an_array_must_keep_its_width_and_a_frame_its_names(visits):
    rows = np.random.default_rng(0).normal(size=(200, 3))
    model = FMRegressor(epochs=1).fit(rows, rows[:, 0])
    for other in rows[:, :2], np.tile(rows, 2):
        with pytest.raises(ValueError, match="expecting 3 features"):
            model.predict(other)
    table = visits[0]
    model.fit(table, visits[1])
    np.testing.assert_array_equal(model.predict(table.iloc[:, ::-1].assign(note="x")), model.predict(table))


@pytest.mark.parametrize("kind", ["wide-deep", "deepfm", "dcn", "xdeepfm"])
def test_a_neural_model_takes_its_sizes_and_survives_a_pickle(visits, kind):
    model = FMClassifier(model=kind, layers=(16, 8), dropout=0.2, epochs=5).fit(*visits)
    assert model.score(*visits) > 0.99
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(visits[0]), model.predict(visits[0]))
