"""Ray runs only in network namespaces of the tests' own, so each scenario of `on_ray.py` is a process in a new one."""

import os
import subprocess
import sys
import warnings
from pathlib import Path

import pytest


def can_unshare():
    probe = "unshare --net ip link add one type veth peer name two && nsenter --version && ss --version"
    return (
        sys.platform == "linux" and subprocess.run(probe, shell=True, capture_output=True, timeout=60).returncode == 0
    )


@pytest.mark.parametrize("scenario", ["one_machine", "a_node_dies"])
def test_on_ray(scenario, tmp_path):
    if not can_unshare():
        warnings.warn("RAY WAS NOT TESTED: that needs root, iproute2 and network namespaces", stacklevel=1)
        pytest.skip("there are no network namespaces here")
    # With its own process ids too, nothing that the scenario starts outlives it.
    apart = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    script = [sys.executable, Path(__file__).with_name("on_ray.py"), scenario]
    environment = {name: value for name, value in os.environ.items() if name != "RAY_ADDRESS"}
    environment["RAY_USAGE_STATS_ENABLED"] = "0"
    done = subprocess.run(apart + script, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Traceback" not in done.stderr and "Unhandled" not in done.stderr, done.stderr
