"""How much of each command runs on one thread, and what more cores would make of it. Linux only."""

import contextlib
import os
import subprocess
import time
from pathlib import Path

from .commands import files, jobs
from .tools import GPUMF, MODEL, THREADS, WORK, Table

CORES = 16


def start(arguments: list[object], threads: int) -> subprocess.Popen[bytes]:
    command = [GPUMF, *arguments, "--quiet", "--device", "cpu", "--threads", threads]
    return subprocess.Popen(list(map(str, command)), cwd=WORK, stdout=subprocess.DEVNULL)


def serial_share(arguments: list[object]) -> float:
    """On two threads, whatever processor time falls short of twice the duration was spent on one."""
    began = time.perf_counter()
    usage = os.wait4(start(arguments, 2).pid, 0)[2]
    seconds, work = time.perf_counter() - began, usage.ru_utime + usage.ru_stime
    return min((2 * seconds - work) / work, 1.0)


def ready_threads(process: int) -> int:
    states = []
    for path in Path(f"/proc/{process}/task").glob("*/stat"):
        with contextlib.suppress(OSError):
            states.append(path.read_text().rpartition(")")[2].split()[0])
    return states.count("R")


def sampled_speed_up(arguments: list[object]) -> float:
    """Runs on `CORES` threads. While some are ready, that many cores would share the work that the real ones do."""
    process, last = start(arguments, CORES), time.perf_counter()
    work = projected = 0.0
    while process.poll() is None:
        time.sleep(0.004)
        ready, now = min(max(ready_threads(process.pid), 1), CORES), time.perf_counter()
        done, last = (now - last) * min(ready, THREADS), now
        work, projected = work + done, projected + done / ready
    return work / projected


def cores() -> Table:
    yield ["Command", "Work on one thread", f"Projected on {CORES} cores: by that share", "By the ready threads"]
    data, test = files()["Medium"]
    lists = ("recommend", (MODEL, "-o", "lists.csv"))
    for name, rest in [("train", (data, "-o", MODEL)), lists, *jobs(data, test)]:
        if name.endswith(("--user", "--item")):
            continue
        arguments: list[object] = [*name.split(), *rest]
        share = serial_share(arguments)
        speed_ups = 1 / (share + (1 - share) / CORES), sampled_speed_up(arguments)
        yield [f"`{name}`", f"{share:.1%}", *(f"{speed_up:.1f}x" for speed_up in speed_ups)]
