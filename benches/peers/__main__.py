"""Runs the requested parts, prints their tables, and writes them into the benchmarks page."""

import sys
from collections.abc import Callable

from . import accuracy, charts, cluster, commands, cores, neural, page, ranking, shapes, speed, tables
from .tools import Table

PARTS: dict[str, Callable[[], Table]] = {
    "sgd": speed.sgd,
    "reading": speed.reading,
    "als": speed.als,
    "bpr": speed.bpr,
    "lists": speed.lists,
    "machines": speed.machines,
    "neural": neural.likes,
    "neural-sparse": neural.sparse,
    "bayes": speed.bayes,
    "cluster": cluster.speed,
    "cluster-accuracy": cluster.accuracy,
    "neighbours": ranking.neighbours,
    "requests": ranking.requests,
    "cost": ranking.cost,
    "shapes": shapes.shapes,
    "commands": commands.commands,
    "interfaces": commands.interfaces,
    "python": commands.python,
    "cores": cores.cores,
    "scale": commands.scale,
    "quality": ranking.quality,
    "new-items": tables.new_items,
    "tables": tables.tables,
    "catalogue": tables.catalogue,
    "neighbour-ratings": ranking.neighbour_ratings,
    "ratings": accuracy.ratings,
    "solvers": charts.solvers,
    "clicks": accuracy.clicks,
    "features": accuracy.features,
}

if unknown := set(sys.argv[1:]) - set(PARTS):
    sys.exit(f"no part is called {unknown.pop()}; the parts are {', '.join(PARTS)}")
done: dict[str, list[list[str]]] = {}
for name in sys.argv[1:] or PARTS:
    done[name] = list(PARTS[name]())
    print(f"## {name}\n\n{page.markdown(done[name])}", flush=True)
    page.rewrite(done)
charts.ratios()
