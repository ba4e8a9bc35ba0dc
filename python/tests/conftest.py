import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest


def command(*arguments):
    """The standard output of the `gpumf` command that the package provides."""
    command_line = [sys.executable, "-m", "gpumf", *map(str, arguments)]
    done = subprocess.run(command_line, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="session", params=["cpu", "gpu"])
def device(request):
    if request.param == "gpu" and not json.loads(command("devices", "--json"))["adapters"]:
        assert "GPUMF_REQUIRE_GPU" not in os.environ, "there is no GPU adapter"
        pytest.skip("there is no GPU adapter; scripts/test installs one")
    return request.param


@pytest.fixture(scope="session")
def ratings(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "ratings.csv"
    command("bench", "--shape", "200,80,5000", "--write", path)
    return pd.read_csv(path)


@pytest.fixture(scope="session")
def visits():
    """A table and its labels, which only a pair of columns explains."""
    random = np.random.default_rng(0)
    table = pd.DataFrame({"page": random.choice(list("ab"), 2000), "screen": random.choice(list("xy"), 2000)})
    return table.assign(price=random.lognormal(size=2000)), (table.page == "a") == (table.screen == "x")
