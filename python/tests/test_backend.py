"""Arrays in and out, reusable filters, tables of lists, threads and forks."""

import json
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from conftest import command
from scipy.sparse import coo_array

import gpumf
from gpumf import MatrixFactorization, UnknownIdWarning


@pytest.fixture(scope="module")
def model(ratings):
    return MatrixFactorization(factors=8, verbose=False).fit(ratings)


def test_row_j_of_the_factors_is_index_j():
    matrix = coo_array(([5.0, 1.0, 3.0], ([2, 0, 2], [4, 1, 0])), shape=(4, 6))
    model = MatrixFactorization(factors=2, verbose=False).fit(matrix)
    assert model.users == [0, 1, 2, 3] and model.items == list(range(6)) and model.item_factors.shape == (6, 2)


def test_given_factors_rank_by_their_products():
    users, items = np.random.default_rng(0).normal(size=(2, 30, 5))
    model = MatrixFactorization.from_factors(users, items, users=[f"u{n}" for n in range(30)])
    assert [item for item, _ in model.recommend("u3", 4)] == list(np.argsort(-items @ users[3])[:4])
    assert len(model.recommend_for([1, 2])) == 10
    with pytest.raises(ValueError, match="id of its own"):
        MatrixFactorization.from_factors(users, items, users=["same"] * 30)


def test_rows_are_solved_as_numpy_solves_them(device):
    fixed, values = np.random.default_rng(0).normal(size=(20, 6)), np.arange(20.0) % 3
    weights = 1 + 2 * values
    expected = np.linalg.solve(fixed.T * weights @ fixed + np.eye(6), fixed.T @ (weights * (values > 0)))
    found = gpumf.solve_rows(coo_array(values[None]), fixed, confidence=2, device=device)
    np.testing.assert_allclose(found[0], expected, atol=1e-4)
    np.testing.assert_allclose(gpumf.gram(fixed, device=device), fixed.T @ fixed, atol=1e-4)


def test_a_warm_start_begins_where_the_other_ended(model, ratings):
    warm = MatrixFactorization(epochs=1, verbose=False).fit(ratings, from_=model)
    assert warm.history[0]["train_rmse"] < 0.9 * model.history[0]["train_rmse"]


def test_a_filter_gives_every_thread_the_filtered_list(model):
    stock = model.filter(deny=range(40))
    with ThreadPoolExecutor(4) as pool:
        lists = list(pool.map(lambda user: model.recommend(user, filter=stock), range(50)))
    assert lists == [model.recommend(user, deny=range(40)) for user in range(50)]


def test_the_table_has_everyones_lists(model):
    table = model.recommend_table(n=3)
    rows = pl.DataFrame(table).filter(user=7)
    assert rows["item"].to_list() == [item for item, _ in model.recommend(7, 3)]
    assert list(table.to_pandas().columns) == ["user", "rank", "item", "score", "known"]


def test_an_unknown_item_does_not_abort_a_batch(model):
    with pytest.warns(UnknownIdWarning):
        lists = model.similar_items([1, "nonesuch"])
    assert len(lists[1]) == 10 and lists["nonesuch"] == [] and not lists["nonesuch"].known


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_process_opens_its_own_device(ratings, device):
    model = MatrixFactorization(factors=4, epochs=2, device=device, verbose=False).fit(ratings)
    expected = model.recommend(1)
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(model.recommend(1) != expected))
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0 and model.recommend(1) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="the mock driver wraps lavapipe")
def test_a_driver_with_a_thread_local_destructor_exits_cleanly(tmp_path):
    if "llvmpipe" not in command("devices", "--json"):
        pytest.skip("lavapipe is not installed")
    source = Path(__file__).parents[2] / "tests/cases/thread_exit_driver.c"
    library, manifest = tmp_path / "driver.so", tmp_path / "driver.json"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library, "-ldl", "-lpthread"], check=True, timeout=60)
    driver = {"library_path": str(library), "api_version": "1.3.0"}
    manifest.write_text(json.dumps({"file_format_version": "1.0.0", "ICD": driver}))
    script = "import gpumf, numpy; gpumf.gram(numpy.ones((9, 4)), device='gpu')"
    environment = {**os.environ, "VK_ICD_FILENAMES": str(manifest)}
    runs = [subprocess.run([sys.executable, "-c", script], env=environment, timeout=60) for _ in range(24)]
    assert [run.returncode for run in runs] == [0] * 24
