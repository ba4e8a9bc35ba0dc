"""An SGD epoch beside LIBMF's, on shapes of data that are drawn from seeds."""

import os
from statistics import median

import numpy as np
import polars as pl

from .speed import libmf_epoch
from .tools import Data, Table, held_out, train

# The kernels are tuned on seeds below 100, and reported on these.
SEEDS = [int(seed) for seed in os.environ.get("SEEDS", "100 101 102 103 104").split()]
FACTORS = (8, 32, 128, 256)
DRAWS = 5_000_000


def drawn(seed: int) -> tuple[Data, float]:
    """Ratings with planted tastes, and the exponent with which the items' popularity falls by rank."""
    random = np.random.default_rng(seed)
    users, items = (int(np.exp(random.uniform(*np.log(bounds)))) for bounds in ((10_000, 1_000_000), (1_000, 300_000)))
    spread, skew = random.uniform(0.5, 1.5), random.uniform(0.5, 1.1)
    shares = random.lognormal(0, spread, users), random.permutation(np.arange(1, items + 1)) ** -skew
    user, item = (random.choice(len(share), DRAWS, p=share / share.sum()) for share in shares)
    taste = (random.normal(0, 0.6, (users, 4))[user] * random.normal(0, 0.6, (items, 4))[item]).sum(axis=1)
    rating = np.clip(np.round(3.5 + taste + random.normal(0, 0.65, DRAWS)), 1, 5).astype(int)
    rows = pl.DataFrame({"user": user, "item": item, "rating": rating})
    return held_out("drawn", rows.unique(["user", "item"], keep="first", maintain_order=True)), skew


def shapes() -> Table:
    yield ["Users x items", "Ratings", "Skew", *(f"{factors} factors" for factors in FACTORS)]
    table = []
    for seed in SEEDS:
        data, skew = drawn(seed)
        theirs = (libmf_epoch(data, f"-k {factors}", 10) for factors in FACTORS)
        ours = (median(train(data.train_file, f"--factors {factors} --epochs 10")[1]) for factors in FACTORS)
        table.append([peer / own for peer, own in zip(theirs, ours, strict=True)])
        size = " x ".join(f"{side:,}" for side in data.shape)
        yield [size, f"{len(data.train) / 1e6:.1f} M", f"{skew:.2f}", *(f"{ratio:.1f}x" for ratio in table[-1])]
    for name, figures in ("Median", np.median(table, axis=0)), ("Worst", np.min(table, axis=0)):
        yield [f"**{name}**", "", "", *(f"{ratio:.1f}x" for ratio in figures)]
