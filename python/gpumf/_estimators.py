"""The feature models as scikit-learn estimators."""

from __future__ import annotations

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils.multiclass import type_of_target
    from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data
except ImportError as error:
    raise ImportError("feature models need scikit-learn; install gpumf[sklearn]") from error

from . import _native
from ._input import COLUMN_LISTS, FilePath, as_json, examples, has_names, is_table
from ._progress import Callback, Progress, Record, record


class _FeatureModel(BaseEstimator):  # type: ignore[misc]
    """The options are those of `gpumf train`; any left as `None` gets a value that suits the data.

    `X` is a table, whose columns gpumf encodes itself, a 2-D array, a SciPy sparse matrix, or a path.
    """

    _task: str

    def __init__(
        self,
        *,
        model: str | None = None,
        factors: int | None = None,
        layers: list[int] | None = None,
        dropout: float | None = None,
        epochs: int | None = None,
        learning_rate: float | None = None,
        decay: float | None = None,
        regularization: float | None = None,
        row_regularization: float | None = None,
        patience: int | None = None,
        tolerance: float | None = None,
        seed: int | None = None,
        categories: list[str] | None = None,
        numbers: list[str] | None = None,
        lists: list[str] | None = None,
        ignore: list[str] | None = None,
        device: str = "auto",
        threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.model = model
        self.factors = factors
        self.layers = layers
        self.dropout = dropout
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.decay = decay
        self.regularization = regularization
        self.row_regularization = row_regularization
        self.patience = patience
        self.tolerance = tolerance
        self.seed = seed
        self.categories = categories
        self.numbers = numbers
        self.lists = lists
        self.ignore = ignore
        self.device = device
        self.threads = threads
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = tags.input_tags.allow_nan = True
        return tags

    def save(self, path: FilePath) -> None:
        """Write the model file, which the command line reads too."""
        self._fitted().save(path)

    @property
    def history_(self) -> list[Record]:
        """Each epoch's time and losses."""
        return [record(self._fitted().measure(), *epoch) for epoch in self._fitted().history()]

    def _fitted(self) -> _native.Model:
        check_is_fitted(self, "model_")
        return self.model_

    def _checked(self, X: Any, *, reset: bool) -> Any:
        """An array's columns go by position, so it must be as wide as in training. Other data goes by name."""
        if not has_names(X):
            rows = np.array(X, dtype=object) if isinstance(X, list | tuple) else X
            return validate_data(self, rows, reset=reset, accept_sparse="csr", dtype=None, ensure_all_finite=False)
        if reset:
            for name in vars(self).keys() & {"n_features_in_", "feature_names_in_"}:
                delattr(self, name)
            if is_table(X):
                validate_data(self, X, skip_check_array=True)
        return X

    def _labels(self, X: Any, y: Any, read: dict[str, Any]) -> NDArray[Any] | None:
        if y is None and not has_names(X) and "target" not in read:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        return None if y is None else column_or_1d(y, warn=True)

    def _train(self, X: Any, y: Any, weights: Any, callback: Callback | None, read: dict[str, Any]) -> None:
        options = {
            name: value for name, value in self.get_params().items() if name not in ("device", "threads", "verbose")
        }
        read = {name: options.pop(name, None) for name in COLUMN_LISTS} | read
        data = examples(self._checked(X, reset=True), None if y is None else np.ascontiguousarray(y, np.float64))
        if weights is not None:
            if np.ndim(np.asarray(weights)) != 1:
                raise ValueError("sample_weight must have one number for each row")
            data = data.weighted(np.ascontiguousarray(weights, np.float32))
        with Progress(self.verbose, callback) as progress:
            context = _native.Context(self.device, self.threads, None, progress)
            job = {"data": data, "valid": None, "tables": [None, None], "start": None, "search": None}
            self.model_ = _native.Model.fit(job, as_json(options | {"task": self._task}), as_json(read), context)

    def _scores(self, X: Any) -> NDArray[np.float64]:
        context = _native.Context(self.device, self.threads, None, None)
        return (
            self._fitted().predict(examples(self._checked(X, reset=False), None), "{}", context)[0].astype(np.float64)
        )


class FMRegressor(RegressorMixin, _FeatureModel):  # type: ignore[misc]
    """Predicts a number with an FM, or with any other feature `model`."""

    _task = "regression"

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, callback: Callback | None = None, **read: Any
    ) -> FMRegressor:
        """Train. Without `y`, the labels are in `X`: a libsvm or libffm file, or the column that `target` names."""
        self._train(X, self._labels(X, y, read), sample_weight, callback, read)
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        """A number per row."""
        return self._scores(X)


class FMClassifier(ClassifierMixin, _FeatureModel):  # type: ignore[misc]
    """Tells two classes apart with an FM, or with any other feature `model`."""

    _task = "classification"

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, callback: Callback | None = None, **read: Any
    ) -> FMClassifier:
        """Train. Without `y`, the labels are in `X`: a libsvm or libffm file, or the column that `target` names."""
        labels = self._labels(X, y, read)
        classes, positions = (None, None) if labels is None else np.unique(labels, return_inverse=True)
        if classes is not None and classes.dtype.kind == "f" and not np.isfinite(classes).all():
            raise ValueError("the labels must not be NaN or infinite")
        if classes is not None and len(classes) != 2:
            found = "one class" if len(classes) == 1 else f"{len(classes)} {type_of_target(classes)} values"
            raise ValueError(f"Only binary classification is supported. The labels must have two values, not {found}")
        # The model file names the classes, so that the command line can evaluate it on the same labels.
        self._train(X, positions, sample_weight, callback, read)
        if classes is not None:
            self.model_ = self.model_.with_classes(classes.tolist())
        self.classes_ = _classes(self.model_) if classes is None else classes
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """For each row, the probabilities of `classes_`."""
        positive = self._scores(X)
        return np.column_stack([1 - positive, positive])

    def predict(self, X: Any) -> NDArray[Any]:
        """The likelier class of each row."""
        positive = self._scores(X) > 0.5
        return np.asarray(self.classes_[positive.astype(int)])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _classes(model: _native.Model) -> NDArray[Any]:
    """A model file has its classes as text; numbers and booleans get their type back."""
    names = model.classes() or []
    try:
        return np.array([json.loads(name.lower()) for name in names])
    except ValueError:
        return np.array(names)


def around(model: _native.Model, options: dict[str, Any], device: str, threads: int | None) -> _FeatureModel:
    """The estimator for a model that is already trained."""
    kind = FMClassifier if options["task"] == "classification" else FMRegressor
    loaded: _FeatureModel = kind(device=device, threads=threads)
    loaded.set_params(**{name: options[name] for name in options.keys() & loaded.get_params()})
    loaded.model_ = model
    if isinstance(loaded, FMClassifier):
        loaded.classes_ = _classes(model)
    return loaded
