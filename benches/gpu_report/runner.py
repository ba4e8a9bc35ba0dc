"""Runs the gpumf binary on generated data."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

TIMEOUT_SECONDS = 3600


@dataclass(frozen=True)
class Shape:
    """The size of a generated data set."""

    name: str
    user_count: int
    item_count: int
    rating_count: int

    def format_flag(self) -> str:
        return f"--shape={self.user_count},{self.item_count},{self.rating_count}"


@dataclass(frozen=True)
class Runner:
    """Runs commands in `work_directory`, which also holds the calibration."""

    binary: Path
    work_directory: Path
    device: str

    def run_command(self, *arguments: object, device: str | None = None) -> str:
        """Returns the standard output of a command. Exits with its error if it fails."""
        command = [str(self.binary), *map(str, arguments), "--quiet", "--device", device or self.device]
        environment = {**os.environ, "GPUMF_CACHE": str(self.work_directory / "cache")}
        result = subprocess.run(
            command, capture_output=True, text=True, cwd=self.work_directory, env=environment, timeout=TIMEOUT_SECONDS
        )
        if result.returncode != 0:
            sys.exit(f"{' '.join(command)} exited with status {result.returncode}: {result.stderr}")
        return result.stdout

    def run_json(self, *arguments: object) -> Any:
        return json.loads(self.run_command(*arguments, "--json"))

    def time_command(self, *arguments: object, device: str, repeat_count: int) -> float:
        """Returns the least wall time of a whole process, in seconds."""
        durations = []
        for _ in range(repeat_count):
            start = time.perf_counter()
            self.run_command(*arguments, device=device)
            durations.append(time.perf_counter() - start)
        return min(durations)

    def write_ratings(self, shape: Shape) -> Path:
        """Returns a CSV file of the ratings that `gpumf bench` generates for `shape`."""
        path = self.work_directory / f"{shape.rating_count}.csv"
        if not path.exists():
            self.run_command("bench", shape.format_flag(), "--write", path, device="cpu")
        return path
