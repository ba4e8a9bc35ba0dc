"""The scenarios of `test_ray.py`, which gives each a network namespace and a folder."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import ray
from conftest import command

import gpumf

ONE = {"solver": "als", "rank": "factors", "device": "cpu", "verbose": False}


def shell(line):
    return subprocess.run(line, shell=True, check=True, capture_output=True, text=True, timeout=300).stdout


def ratings():
    """With pairs that are rated again later, a guest and a slip of the finger."""
    command("bench", "--shape", "600,200,20000", "--write", "generated.csv")
    rows = pd.read_csv("generated.csv")[["user", "item", "rating"]].sample(frac=1, random_state=0)
    rows = pd.concat([rows, rows[:500].assign(rating=1)], ignore_index=True)
    rows.loc[900, "rating"] = 55
    rows.to_csv("ratings.csv", index=False)
    with open("ratings.csv", "a") as file:
        file.write(",7,3\n")
    Path("parts").mkdir()
    for number, first in enumerate(range(0, len(rows), 3000)):
        rows[first : first + 3000].to_parquet(f"parts/{number}.parquet")
    return rows


def gap(one, other, rows):
    return np.abs(one.predict(rows) - other.predict(rows)).max()


def one_machine():
    # An outside address, which leads nowhere, for Ray to find if it looks for one.
    shell("ip link add out type veth peer name end && ip addr add 10.9.0.1/24 dev out")
    shell("ip link set out up && ip link set end up && ip route add default via 10.9.0.2")
    rows = ratings()
    alone = gpumf.MatrixFactorization(**ONE).fit("ratings.csv")
    for workers, data in (1, "ratings.csv"), (2, "parts"), (3, "ratings.csv"):
        with gpumf.ray.fit(data, workers=workers) as trained:
            assert gap(trained.model, alone, rows) < 0.02
            assert trained.model.settings == alone.settings | {"no_history": True}
            listening = [line.split()[3] for line in shell("ss -Hltn").splitlines()]
            assert listening and all("127.0.0.1" in address or "[::1]" in address for address in listening), listening

    clicks = rows[["user", "item"]]
    alone = gpumf.MatrixFactorization(**ONE, regularization=20, factors=16).fit(clicks)
    with gpumf.ray.fit(ray.data.from_pandas(clicks), workers=2, regularization=20, factors=16) as trained:
        assert gap(trained.model, alone, rows) < 0.02
        lists_are_whole(trained, alone)
    searched = [gpumf.ray.fit("ratings.csv", workers=count, implicit=True, factors=8).model for count in (1, 2)]
    assert searched[0].settings == searched[1].settings

    a_run_resumes_on_other_workers(rows)
    Path("bad.csv").write_text(Path("ratings.csv").read_text() + "5,6,five\n")
    with pytest.raises(ValueError, match=rf"^\S*bad.csv, line {len(rows) + 3}.*five"):
        gpumf.ray.fit("bad.csv", workers=2)
    with pytest.raises(ValueError, match="only factors, by ALS"):
        gpumf.ray.fit("ratings.csv", solver="bayes")
    page = (Path(__file__).parents[2] / "docs/cluster.md").read_text()
    clicks.to_csv("clicks.csv", index=False)
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})


def lists_are_whole(trained, alone):
    trained.write_recommendations("lists", n=2)
    trained.close()
    trained.write_recommendations("lists", n=5)
    found, expected = pd.read_parquet("lists"), alone.recommend_table(n=5).to_pandas()
    assert len(list(Path("lists").iterdir())) == 2 and len(found) == len(expected)
    assert len(found.merge(expected, on=["user", "item"])) > 0.99 * len(expected)
    with pytest.raises(ValueError):
        trained.write_recommendations("lists", n=0)
    with pytest.raises(FileExistsError):
        trained.write_recommendations("parts")
    assert len(pd.read_parquet("lists")) == len(found) and not list(Path().glob(".lists*"))


def a_run_resumes_on_other_workers(rows):
    def stop(record):
        if record["epoch"] == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        gpumf.ray.fit("parts", workers=2, checkpoints="saved", callback=stop)
    epochs = []
    resumed = gpumf.ray.fit("parts", workers=1, checkpoints="saved", resume=True, callback=epochs.append).model
    assert [record["epoch"] for record in epochs] == list(range(5, 11)) and not list(Path("saved").iterdir())
    assert gap(resumed, gpumf.MatrixFactorization(**ONE).fit("parts"), rows) < 0.02


def start_node(number, flags):
    """A node with its own network, process ids and sockets, on a bridge to this namespace. It dies as a whole."""
    setup = f"until ip link set n{number} up 2>/dev/null; do sleep 0.05; done; ip link set lo up"
    address = f"ip addr add 10.8.0.{number}/24 dev n{number}; mount -t tmpfs none $RAY_TMPDIR"
    start = f"exec {Path(sys.executable).with_name('ray')} start --block --node-ip-address 10.8.0.{number} {flags}"
    apart = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    node = subprocess.Popen([*apart, "sh", "-c", f"{setup}; {address}; {start}"], stdout=subprocess.DEVNULL)
    while os.readlink(f"/proc/{node.pid}/ns/net") == os.readlink("/proc/self/ns/net"):
        time.sleep(0.01)
    shell(
        f"ip link add h{number} type veth peer name n{number} netns {node.pid} && ip link set h{number} master hub up"
    )
    return node


def a_node_dies():
    shell("ip link add hub type bridge && ip addr add 10.8.0.1/24 dev hub && ip link set hub up")
    rows, small = ratings(), 100_000_000
    # A silent node is given up for dead sooner than on a real network.
    checks = {"initial_delay_ms": 0, "period_ms": 1000, "timeout_ms": 3000, "failure_threshold": 3}
    head = ray.init(
        num_cpus=0,
        include_dashboard=False,
        object_store_memory=small,
        _node_ip_address="10.8.0.1",
        _system_config={f"health_check_{name}": value for name, value in checks.items()},
    )
    flags = (
        f"--address {head.address_info['gcs_address']} --num-cpus 1 --object-store-memory {small} --disable-usage-stats"
    )
    nodes = [start_node(number, flags) for number in (2, 3)]
    while len(ray.nodes()) < 3:
        assert all(node.poll() is None for node in nodes)
        time.sleep(0.2)
    unbroken = gpumf.ray.fit("parts").model
    epochs = []

    def kill(record):
        epochs.append(record["epoch"])
        if record["epoch"] == 3:
            nodes[1].send_signal(signal.SIGKILL)
            # Its processes end a moment later, and an epoch here takes less than that.
            while all(node["Alive"] for node in ray.nodes()):
                time.sleep(0.1)

    trained = gpumf.ray.fit("parts", callback=kill)
    assert epochs == list(range(1, 11)) and sum(node["Alive"] for node in ray.nodes()) == 2
    np.testing.assert_array_equal(trained.model.user_factors, unbroken.user_factors)
    np.testing.assert_array_equal(trained.model.predict(rows), unbroken.predict(rows))


if __name__ == "__main__":
    assert os.getpid() == 1, "run this through test_ray.py"
    shell("ip link set lo up")
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        os.environ["RAY_TMPDIR"] = folder
        try:
            globals()[sys.argv[1]]()
        finally:
            ray.shutdown()
