"""The actors of one run: where they are placed, how a call reaches them, and their replacement after a loss."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import ray
from numpy.typing import NDArray
from ray._private import ray_constants
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from .. import _native
from .._input import ratings
from .._solve import gram

Bytes: TypeAlias = NDArray[np.uint8]

# How many losses in one run are taken for bad luck, and how long new workers may take to start.
MOST_LOSSES = 5
START_SECONDS = 600


def connect() -> None:
    """Joins the cluster that `RAY_ADDRESS` names, or else starts a local one."""
    if ray.is_initialized():
        return
    if os.environ.get("RAY_ADDRESS"):
        ray.init()
        return
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # Given 127.0.0.1 as its address, Ray looks for an outside one instead, unless it takes clusters to be off.
    os.environ[ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR] = "0"
    ray_constants.ENABLE_RAY_CLUSTER = False
    ray.init(address="local", include_dashboard=False, logging_level="warning")


@dataclass
class Job:
    """What every worker is told. The data is `paths`, or else Arrow `blocks` in the object store."""

    paths: list[str]
    blocks: list[Any]
    read: str
    device: str
    threads: int | None


class Actor:
    """A worker. An exception comes back as a result, since Ray would print each one that the driver does not raise."""

    def start(self, index: int, count: int, job: Job, threads: int) -> None:
        blocks = job.blocks[index * len(job.blocks) // count : (index + 1) * len(job.blocks) // count]
        own = [ratings(block) for block in ray.get(blocks)]
        self.worker = _native.Worker(index, count, job.paths, own, job.read)
        self.context = _native.Context(_device(job.device), job.threads or threads, None, None)

    def run(self, command: Bytes, inbox: list[Any]) -> tuple[Bytes, list[Any], list[int]]:
        reply, outbox = self.worker.run(command, ray.get(inbox), self.context)
        return reply, [ray.put(message) for message in outbox], [len(message) for message in outbox]

    def write_lists(self, path: str, wanted: dict[str, Any]) -> None:
        self.worker.write_lists(path, wanted, self.context)

    def attempt(self, method: str, *arguments: Any) -> Any:
        try:
            return getattr(self, method)(*arguments)
        except ray.exceptions.RayError:
            return Lost()
        except Exception as error:
            return error


class Lost(Exception):
    """A worker died, or its messages did."""


def _device(wanted: str) -> str:
    """Ray gives out GPUs by CUDA's variable, which Vulkan does not read, so the adapter is named by its number."""
    if not (numbers := ray.get_gpu_ids()):
        return "cpu" if wanted == "auto" else wanted
    own = f"gpu:{numbers[0]}"
    try:
        gram([[1.0]], device=own)
    except (RuntimeError, ValueError):
        if wanted != "auto":
            raise
        return "cpu"
    return own


def node_cores() -> dict[str, float]:
    cores = {node["NodeID"]: node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"]}
    if not any(cores.values()):
        raise RuntimeError("the cluster has no node with a CPU")
    return {node: count for node, count in cores.items() if count > 0}


def free_gpus(device: str) -> int:
    return int(ray.available_resources().get("GPU", 0)) if device in ("auto", "gpu") else 0


def _placements(count: int, device: str) -> list[tuple[dict[str, Any], int]]:
    """Each actor's options and threads. Cores are shared out and not reserved, so a kept model blocks no later task."""
    cores, nodes = node_cores(), Counter[str]()
    if free_gpus(device) >= count:
        return [({"num_gpus": 1}, max(1, int(sum(cores.values())) // count))] * count
    for _ in range(count):
        nodes[max(cores, key=lambda node: cores[node] / (nodes[node] + 1))] += 1
    return [
        (
            {"scheduling_strategy": NodeAffinitySchedulingStrategy(node, soft=True)},
            max(1, int(cores[node]) // nodes[node]),
        )
        for node in nodes.elements()
    ]


class Group:
    """The `Workers` of the library's driver."""

    def __init__(self, count: int, job: Job) -> None:
        self.count, self.job = count, job
        self.actors: list[Any] = []
        self.inboxes: list[list[Any]] = []
        self.losses = 0
        self.bytes_sent = 0

    def close(self) -> None:
        for actor in self.actors if ray.is_initialized() else ():
            ray.kill(actor)
        self.actors, self.inboxes = [], []

    def call(self, commands: Sequence[Bytes]) -> list[Bytes] | None:
        inboxes = self.inboxes or [[] for _ in commands]
        if (answers := self.each("run", list(zip(commands, inboxes, strict=True)))) is None:
            return None
        replies, outboxes, sizes = zip(*answers, strict=True)
        self.inboxes = [list(inbox) for inbox in zip(*outboxes, strict=True)]
        self.bytes_sent += sum(map(len, replies)) + sum(
            sum(row) - sum(row[at : at + 1]) for at, row in enumerate(sizes)
        )
        return list(replies)

    def each(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any] | None:
        """Each actor's result, or `None` if one was lost. The next call then starts new ones."""
        try:
            if not self.actors:
                self._start()
            return self._attempt(method, arguments)
        except (Lost, ray.exceptions.RayActorError, ray.exceptions.ObjectLostError) as cause:
            self.close()
            self.losses += 1
            if self.losses > MOST_LOSSES:
                raise RuntimeError("workers keep dying; if they run out of memory, use more of them") from cause
            return None

    def _start(self) -> None:
        placements = _placements(self.count, self.job.device)
        self.actors = [ray.remote(Actor).options(num_cpus=0, **options).remote() for options, _ in placements]
        arguments = [(index, self.count, self.job, threads) for index, (_, threads) in enumerate(placements)]
        self._attempt("start", arguments, START_SECONDS)

    def _attempt(self, method: str, arguments: Sequence[tuple[Any, ...]], seconds: float | None = None) -> list[Any]:
        calls = [actor.attempt.remote(method, *own) for actor, own in zip(self.actors, arguments, strict=True)]
        results: list[Any] = ray.get(calls, timeout=seconds)
        if errors := [result for result in results if isinstance(result, Exception)]:
            raise errors[0]
        return results
