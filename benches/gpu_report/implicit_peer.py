"""Times the CUDA kernels of `implicit` on the same interactions."""

import time
from pathlib import Path
from statistics import median
from typing import Any

EPOCH_COUNT = 4


def is_available() -> bool:
    try:
        import implicit.gpu
        import pandas  # noqa: F401
    except ImportError:
        return False
    return bool(implicit.gpu.HAS_CUDA)


def time_epoch(model: Any, matrix: Any) -> float:
    durations: list[float] = []
    model.fit(matrix, show_progress=False, callback=lambda _, seconds, *__: durations.append(seconds))
    return median(durations[1:])


def time_jobs(ratings_path: Path, factor_count: int) -> dict[str, float]:
    """Returns the seconds of an epoch or a pass, by the name of the job in `gpumf bench`."""
    import implicit.gpu.als
    import implicit.gpu.bpr
    import numpy as np
    import pandas
    from scipy.sparse import csr_matrix

    users, items = pandas.read_csv(ratings_path, usecols=[0, 1], dtype="int32").to_numpy().T
    matrix = csr_matrix((np.ones(len(users), np.float32), (users, items)))
    als = implicit.gpu.als.AlternatingLeastSquares(factor_count, iterations=EPOCH_COUNT, random_state=0)
    bpr = implicit.gpu.bpr.BayesianPersonalizedRanking(factor_count - 1, iterations=EPOCH_COUNT, random_state=0)
    seconds = {"implicit-als": time_epoch(als, matrix), "bpr": time_epoch(bpr, matrix)}
    durations = []
    for _ in range(3):
        start = time.perf_counter()
        als.recommend(np.arange(matrix.shape[0]), matrix, N=10)
        durations.append(time.perf_counter() - start)
    return {**seconds, "top-n": min(durations)}
