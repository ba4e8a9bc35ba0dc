"""Times eager PyTorch on the card, with the sizes of `gpumf bench`."""

import time
from collections.abc import Callable
from typing import Any

from .runner import Shape

FIELD_COUNT = 10
VALUES_PER_FIELD = 4096
FACTOR_COUNT = 16
INPUT_WIDTH = FIELD_COUNT * FACTOR_COUNT
BATCH_SIZE = 512
CIN_WIDTH = 16
QUERY_BATCH_SIZE = 16_384


def is_available() -> bool:
    try:
        import torch
    except ImportError:
        return False
    return bool(torch.cuda.is_available())


def time_pass(run_pass: Callable[[], object]) -> float:
    """Returns the seconds of the second of two passes."""
    import torch

    for _ in range(2):
        torch.cuda.synchronize()
        start = time.perf_counter()
        run_pass()
        torch.cuda.synchronize()
    return time.perf_counter() - start


def time_top_n(shape: Shape, factor_count: int) -> float:
    """Times the top 10 of every user in f16, with no filter."""
    import torch

    users = torch.randn(shape.user_count, factor_count, device="cuda").half()
    items = torch.randn(shape.item_count, factor_count, device="cuda").half()
    return time_pass(lambda: [(batch @ items.T).topk(10).indices.cpu() for batch in users.split(QUERY_BATCH_SIZE)])


def create_layers(model: str) -> Any:
    from torch import nn

    layers = {
        "vectors": nn.Embedding(FIELD_COUNT * VALUES_PER_FIELD, FACTOR_COUNT),
        "weights": nn.Embedding(FIELD_COUNT * VALUES_PER_FIELD, 1),
        "perceptron": nn.Sequential(
            nn.Linear(INPUT_WIDTH, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 1)
        ),
    }
    if model == "dcn":
        layers["cross"] = nn.ModuleList(nn.Linear(INPUT_WIDTH, INPUT_WIDTH) for _ in range(2))
        layers["output"] = nn.Linear(INPUT_WIDTH, 1, bias=False)
    if model == "xdeepfm":
        widths = [FIELD_COUNT, CIN_WIDTH]
        layers["cin"] = nn.ModuleList(nn.Conv1d(width * FIELD_COUNT, CIN_WIDTH, 1, bias=False) for width in widths)
        layers["outputs"] = nn.ModuleList(nn.Linear(CIN_WIDTH, 1, bias=False) for _ in widths)
    nn.init.normal_(layers["vectors"].weight, std=0.02)
    nn.init.zeros_(layers["weights"].weight)
    return nn.ModuleDict(layers).cuda()


def compute_scores(model: str, layers: Any, features: Any) -> Any:
    vectors = layers["vectors"](features)
    scores = layers["weights"](features).sum(1) + layers["perceptron"](vectors.flatten(1))
    if model == "deepfm":
        scores = scores + (vectors.sum(1).square() - vectors.square().sum(1)).sum(1, keepdim=True) / 2
    if model == "dcn":
        crossed = vectors.flatten(1)
        for layer in layers["cross"]:
            crossed = vectors.flatten(1) * layer(crossed) + crossed
        scores = scores + layers["output"](crossed)
    if model == "xdeepfm":
        hidden = vectors
        for layer, output in zip(layers["cin"], layers["outputs"], strict=True):
            hidden = layer((hidden[:, :, None] * vectors[:, None]).flatten(1, 2))
            scores = scores + output(hidden.sum(2))
    return scores.squeeze(1)


def time_network(model: str, row_count: int) -> float:
    """Times an epoch of AdaGrad on rows that are already on the card."""
    import torch

    values = (VALUES_PER_FIELD ** torch.rand(row_count, FIELD_COUNT, device="cuda")).long() - 1
    features = values + VALUES_PER_FIELD * torch.arange(FIELD_COUNT, device="cuda")
    labels = (values[:, :2].sum(1) % 2).float()
    layers = create_layers(model)
    optimizer = torch.optim.Adagrad(layers.parameters())

    def run_epoch() -> None:
        for batch, batch_labels in zip(features.split(BATCH_SIZE), labels.split(BATCH_SIZE), strict=True):
            optimizer.zero_grad()
            scores = compute_scores(model, layers, batch)
            torch.nn.functional.binary_cross_entropy_with_logits(scores, batch_labels).backward()
            optimizer.step()

    return time_pass(run_epoch)
