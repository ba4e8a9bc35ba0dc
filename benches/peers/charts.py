"""The pictures in docs/."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt

from . import scoring
from .page import DOCS, rows_under
from .speed import HEADER
from .tools import Table, public, train

plt.rcParams.update(
    {"svg.fonttype": "none", "svg.hashsalt": "gpumf", "axes.spines.top": False, "axes.spines.right": False}
)


def save(figure: Any, name: str) -> None:
    figure.savefig(DOCS / name, bbox_inches="tight", metadata={"Date": None, "Creator": None})


def ratios() -> None:
    speed_ups = {f"{job} ({peer})": float(ratio[:-1]) for job, peer, _, _, ratio, _ in rows_under(HEADER)}
    figure, axes = plt.subplots(figsize=(6, 0.3 * len(speed_ups)))
    bars = axes.barh(list(speed_ups), list(speed_ups.values()), color="#0072b2", log=True)
    axes.bar_label(bars, fmt="%.1fx", padding=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.invert_yaxis()
    axes.set(
        xlabel="gpumf's speed over the peer's, on the same CPU",
        xlim=(0.3, None),
        xticks=[1, 3, 10, 30],
        xticklabels=["1", "3", "10", "30"],
    )
    save(figure, "speed.svg")


def lists(table: Mapping[str, Mapping[str, float]], tools: Sequence[str]) -> None:
    figure, axes = plt.subplots(figsize=(6.5, 3.4))
    styles = zip(("#000000", "#e69f00", "#009e73", "#cc79a7", "#0072b2"), "|sv^o", strict=True)
    for tool, (color, marker) in zip(tools, styles, strict=True):
        axes.scatter([figures[tool] for figures in table.values()], list(table), color=color, marker=marker, label=tool)
    axes.invert_yaxis()
    axes.grid(axis="y", linewidth=0.3)
    axes.set(xlabel="NDCG@10 on the test rows, with default settings", xlim=(0, None))
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    save(figure, "lists.svg")


def solvers() -> Table:
    yield ["`--solver`", "ml-100k", "ml-1m", "jester", "movietweetings", "Seconds on ml-1m"]
    figure, axes = plt.subplots(figsize=(6.5, 4))
    for solver in ("hogwild", "alternating", "als", "bayes", "batch", "per-user"):
        figures = {}
        for name in ("ml-100k", "ml-1m", "jester", "movietweetings"):
            _, epochs = train(public(name).train_file, f"--solver {solver}")
            figures[name] = sum(epochs), scoring.gpumf_rmse(public(name)), len(epochs)
        yield [f"`{solver}`", *(f"{rmse:.4f}" for _, rmse, _ in figures.values()), f"{figures['ml-1m'][0]:.1f}"]
        curve = []
        for share in (0.3, 0.5, 1, 2):
            _, epochs = train(
                public("ml-1m").train_file, f"--solver {solver} --epochs {round(share * figures['ml-1m'][2])}"
            )
            curve.append((sum(epochs), scoring.gpumf_rmse(public("ml-1m"))))
        axes.plot(*zip(*curve, strict=True), marker="o", markevery=[2], label=solver)
    axes.set(xscale="log", xlabel="seconds of training", ylabel="test RMSE on ml-1m", ylim=(0.815, 0.9))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.legend(frameon=False)
    save(figure, "solvers.svg")
