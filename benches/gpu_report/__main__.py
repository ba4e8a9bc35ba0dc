"""Measures a GPU, prints the tables, and writes them into the benchmarks page."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from peers import page

from .runner import Runner, Shape
from .tables import KernelTables, Rows, check_and_calibrate, time_commands

# A large and a medium data set, and the size that gives the feature models a million rows.
CARD_SHAPES = (
    Shape("Netflix", 480_189, 17_770, 99_072_112),
    Shape("20 M", 138_493, 26_744, 20_000_263),
    Shape("", 20_000, 4000, 1_100_000),
)
SMALL_SHAPES = (Shape("20 k", 600, 300, 20_000), Shape("10 k", 300, 300, 10_000), Shape("", 100, 100, 2000))


def print_table(name: str, rows: Rows) -> None:
    print(f"## {name}\n\n{page.markdown(rows)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/gpu-report", description=__doc__)
    parser.add_argument("--device", default="gpu", help="the adapter, as gpumf's --device names it")
    parser.add_argument("--small", action="store_true", help="try the script on tiny data, and write nothing")
    arguments = parser.parse_args()
    large_shape, medium_shape, feature_shape = SMALL_SHAPES if arguments.small else CARD_SHAPES

    with tempfile.TemporaryDirectory() as work_directory:
        runner = Runner(Path(os.environ["GPUMF_BINARY"]).resolve(), Path(work_directory), arguments.device)
        device_name = runner.run_json("bench", "--shape=20,20,100", "--only", "predict")["device"]
        if "software" in device_name and not arguments.small:
            sys.exit(f"{device_name} is not a hardware GPU, so its times mean nothing; --small tries the script on it")
        tables = {"gpu-machine": check_and_calibrate(runner)}
        print_table("gpu-machine", tables["gpu-machine"])
        kernel_tables = KernelTables()
        kernel_tables.measure_matrix_jobs(runner, large_shape, with_variants=True)
        kernel_tables.measure_matrix_jobs(runner, medium_shape, with_variants=False)
        kernel_tables.measure_feature_jobs(runner, feature_shape)
        for name, rows in ("gpu-kernels", kernel_tables.kernels), ("gpu-variants", kernel_tables.variants):
            tables[name] = rows
            print_table(name, rows)
        tables["gpu-commands"] = time_commands(runner, large_shape, medium_shape)
        print_table("gpu-commands", tables["gpu-commands"])
    if not arguments.small:
        page.rewrite(tables)


main()
