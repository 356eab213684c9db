"""Ten steps of each optimiser, computed in `f64`, and the factors of each schedule. Lion needs `pip install optax`."""

from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np
import optax
import torch
from torch import optim
from torch.nn.utils import clip_grad_norm_, clip_grad_value_
from torch.optim import lr_scheduler as schedulers

from rows import Array, Draw, Row, reals, row

RATE = 0.05
STEPS = 10
Weights = list[torch.Tensor]


def weights(*shape: int) -> Draw:
    return lambda generator: reals(*shape, low=-1, high=1)(generator).astype(np.float32)


def trained(name: str, train: Callable[[list[Array]], Any]) -> Row:
    """Trains a wide matrix, a tall one and a vector. At call `t`, the gradient of each `w` is `sin(w + t)`."""

    def function(*model: Array) -> list[Array]:
        return [np.asarray(leaf, np.float32) for leaf in train([leaf.astype(np.float64) for leaf in model])]

    return row(name, function, weights(2, 3), weights(3, 2), weights(3))


def pytorch(
    name: str,
    make: Callable[[Weights], Any],
    clip: Callable[[Weights], Any] = lambda _: None,
    schedule: Callable[[Any], Any] | None = None,
    calls: int = 1,
) -> Row:
    """`make` gives an optimiser, or a list of them."""

    def train(arrays: list[Array]) -> list[Array]:
        model = [torch.from_numpy(array) for array in arrays]
        made = make(model)
        optimisers = made if isinstance(made, list) else [made]
        steppers = optimisers + [schedule(optimiser) for optimiser in optimisers if schedule]
        for step in range(STEPS):
            for leaf in model:
                leaf.grad = sum(torch.sin(leaf + step * calls + call) for call in range(calls)) / calls
            clip(model)
            # Muon orthogonalises in bf16, whose rounding would hide any small mistake.
            with mock.patch.object(torch, "bfloat16", torch.float64):
                for stepper in steppers:
                    stepper.step()
        return arrays

    return trained(name, train)


def by_optax(name: str, optimiser: Any) -> Row:
    def train(model: list[Array]) -> Any:
        state = optimiser.init(model)
        for step in range(STEPS):
            updates, state = optimiser.update([np.sin(leaf + step) for leaf in model], state, model)
            model = optax.apply_updates(model, updates)
        return model

    return trained(name, train)


def muon(matrices: Weights, rest: Weights, decay: float = 0.1, momentum: float = 0.95, **adamw: Any) -> list[Any]:
    return [
        optim.Muon(matrices, RATE, decay, momentum, adjust_lr_fn="match_rms_adamw"),
        optim.AdamW(rest, RATE, weight_decay=decay, **adamw),
    ]


def factors(name: str, schedule: Callable[[Any], Any]) -> Row:
    def function(steps: Array) -> Array:
        optimiser = optim.SGD([torch.zeros(1)], 1.0)
        scheduler, rates = schedule(optimiser), []
        for _ in steps:
            rates.append(scheduler.get_last_lr()[0])
            optimiser.step()
            scheduler.step()
        return np.array(rates, np.float32)

    return row(name, function, np.arange(STEPS + 1, dtype=np.int32))


def warm_up(optimiser: Any) -> Any:
    return schedulers.LinearLR(optimiser, 1 / 3, total_iters=2)


def warm_cosine(optimiser: Any) -> Any:
    cosine = schedulers.CosineAnnealingLR(optimiser, 7, 0.1 * optimiser.defaults["lr"])
    return schedulers.SequentialLR(optimiser, [warm_up(optimiser), cosine], [3])


ROWS = [
    pytorch("sgd", lambda w: optim.SGD(w, RATE)),
    pytorch("sgd, momentum and decay", lambda w: optim.SGD(w, RATE, 0.9, weight_decay=0.1)),
    pytorch("sgd, nesterov", lambda w: optim.SGD(w, RATE, 0.8, nesterov=True)),
    pytorch("adam", lambda w: optim.Adam(w, RATE)),
    pytorch("adam, options", lambda w: optim.Adam(w, RATE, (0.0, 0.9), 0.01, 0.1)),
    pytorch("adamw", lambda w: optim.AdamW(w, RATE)),
    pytorch(
        "adamw, masked",
        lambda w: optim.AdamW([{"params": w[:2]}, {"params": w[2:], "weight_decay": 0}], RATE, weight_decay=0.3),
    ),
    pytorch("rmsprop", lambda w: optim.RMSprop(w, RATE / 5)),
    pytorch("rmsprop, options", lambda w: optim.RMSprop(w, RATE / 5, 0.9, 0.01, 0.1, momentum=0.5, centered=True)),
    by_optax("lion", optax.lion(RATE)),
    by_optax("lion, options", optax.lion(RATE, 0.5, 0.8, weight_decay=0.3)),
    pytorch("muon", lambda w: muon(w[:2], w[2:])),
    pytorch("muon, options", lambda w: muon(w[1:2], w[::2], 0.0, 0.8, betas=(0.8, 0.9), eps=0.01)),
    pytorch("clip_norm", lambda w: optim.SGD(w, RATE, weight_decay=0.1), lambda w: clip_grad_norm_(w, 2.7)),
    pytorch("clip_value", lambda w: optim.SGD(w, RATE), lambda w: clip_grad_value_(w, 0.5)),
    pytorch("accumulated", lambda w: optim.AdamW(w, RATE), lambda w: clip_grad_norm_(w, 1.5), warm_cosine, calls=3),
    factors("step", lambda o: schedulers.StepLR(o, 3, 0.7)),
    factors("exponential", lambda o: schedulers.ExponentialLR(o, 0.9)),
    factors("linear", lambda o: schedulers.LinearLR(o, 0.9, 0.2, 7)),
    factors("cosine", lambda o: schedulers.CosineAnnealingLR(o, STEPS, 0.1)),
    factors("warm_up", warm_up),
    factors("warm_up then cosine", warm_cosine),
    factors("warm_up times step", lambda o: schedulers.ChainedScheduler([warm_up(o), schedulers.StepLR(o, 2, 0.5)])),
    factors("restarts", lambda o: schedulers.CosineAnnealingWarmRestarts(o, 2, 2)),
]
