"""The GPU tables of the benchmarks page."""

import time
from dataclasses import dataclass, field
from typing import Any

from . import implicit_peer, torch_peer
from .runner import Runner, Shape

Rows = list[list[str]]

FACTOR_COUNT = 128
EPOCH_COUNT = 5
# The jobs of `gpumf bench`, with their titles.
MATRIX_JOBS = {
    "hogwild": "Hogwild epoch",
    "alternating": "`alternating` epoch",
    "implicit-als": "Implicit ALS epoch",
    "bpr": "BPR epoch",
    "top-n": "Top 10 for all users",
    "predict": "Scores of 4 M pairs",
}
FEATURE_JOBS = ["fm", "ffm"]
NETWORK_JOBS = ["wide-deep", "deepfm", "dcn", "xdeepfm"]


def format_seconds(seconds: float) -> str:
    return f"{seconds:.3g}"


def format_quality(timing: dict[str, Any], key: str) -> str:
    """`gpumf bench` reports `1 - NDCG@10` as the loss of implicit feedback."""
    if key not in timing:
        return ""
    return f"{1 - timing[key] if timing['job'] in ('implicit-als', 'bpr') else timing[key]:.4f}"


@dataclass
class KernelTables:
    """The calibrated kernels beside the CPU and the peers, and their other variants."""

    kernels: Rows = field(default_factory=lambda: [["Seconds", "GPU", "CPU", "CUDA peer", "Quality, GPU / CPU"]])
    variants: Rows = field(default_factory=lambda: [["Job", "`GPUMF_GPU`", "Seconds", "Quality"]])

    def add_timing(self, title: str, timing: dict[str, Any], peers: list[str]) -> None:
        seconds = format_seconds(timing["seconds"])
        quality = format_quality(timing, "loss")
        if timing["variant"]:
            self.variants.append([title, f"`{timing['variant']}`", seconds, quality])
            return
        qualities = quality and f"{quality} / {format_quality(timing, 'cpu_loss')}"
        self.kernels.append([title, seconds, format_seconds(timing["cpu_seconds"]), "; ".join(peers), qualities])

    def measure_matrix_jobs(self, runner: Runner, shape: Shape, *, with_variants: bool) -> None:
        flags = [shape.format_flag(), "--factors", FACTOR_COUNT, "--epochs", EPOCH_COUNT]
        timings = runner.run_json("bench", *flags, "--only", ",".join(MATRIX_JOBS))["jobs"]
        peers: dict[str, list[str]] = {job: [] for job in MATRIX_JOBS}
        if implicit_peer.is_available():
            for job, seconds in implicit_peer.time_jobs(runner.write_ratings(shape), FACTOR_COUNT).items():
                peers[job].append(f"implicit {format_seconds(seconds)}")
        if torch_peer.is_available():
            seconds = torch_peer.time_top_n(shape, FACTOR_COUNT)
            peers["top-n"].append(f"PyTorch in f16 with no filter {format_seconds(seconds)}")
        for timing in timings:
            if with_variants or not timing["variant"]:
                self.add_timing(f"{MATRIX_JOBS[timing['job']]}, {shape.name}", timing, peers[timing["job"]])

    def measure_feature_jobs(self, runner: Runner, shape: Shape) -> None:
        flags = [shape.format_flag(), "--epochs", EPOCH_COUNT, "--only", ",".join(FEATURE_JOBS + NETWORK_JOBS)]
        for timing in runner.run_json("bench", *flags)["jobs"]:
            job = timing["job"]
            row_count = round(timing["per_second"] * timing["seconds"])
            peers = []
            if job in NETWORK_JOBS and not timing["variant"] and torch_peer.is_available():
                peers.append(f"PyTorch {format_seconds(torch_peer.time_network(job, row_count))}")
            self.add_timing(f"`{job}` epoch, {row_count:,} rows", timing, peers)


def check_and_calibrate(runner: Runner) -> Rows:
    """Exits if a check fails. Returns the table that describes the machine."""
    check_count = len(runner.run_json("devices", "--check")["checks"])
    start = time.perf_counter()
    calibration = runner.run_json("devices", "--tune")
    seconds = time.perf_counter() - start
    machine = calibration["machine"]
    settings = [
        f"{kernel}.{name}={str(value).lower()}"
        for kernel, kernel_settings in calibration["tuning"].items()
        for name, value in kernel_settings.items()
    ]
    return [
        ["Card", f"{machine['adapter']}, driver {machine['driver']}"],
        ["CPU", machine["cpu"]],
        ["Kernels", f"Those with the source checksum {machine['kernels']}"],
        ["`devices --check`", f"All {check_count} checks passed"],
        [f"`devices --tune`, in {seconds:.0f} s", f"`{','.join(settings)}`" if settings else "The defaults"],
    ]


def time_commands(runner: Runner, large_shape: Shape, medium_shape: Shape) -> Rows:
    large_path, medium_path = map(runner.write_ratings, (large_shape, medium_shape))
    commands: dict[str, list[object]] = {
        f"`train --rank factors`, {large_shape.name}": ["train", large_path, "-o", "factors", "--rank", "factors"],
        f"`recommend` for everyone by those factors, {large_shape.name}": ["recommend", "factors", "-o", "out.csv"],
        f"`train` with no flags, {medium_shape.name}": ["train", medium_path, "-o", "blend"],
        f"`recommend` for everyone, {medium_shape.name}": ["recommend", "blend", "-o", "out.csv"],
        f"`predict`, {medium_shape.name}": ["predict", "blend", medium_path, "-o", "out.csv"],
    }
    rows = [["Whole process, seconds", "GPU", "CPU", "`auto`"]]
    for title, arguments in commands.items():
        devices = (runner.device, "cpu", "auto")
        durations = [runner.time_command(*arguments, device=device, repeat_count=2) for device in devices]
        rows.append([title, *map(format_seconds, durations)])
    return rows
