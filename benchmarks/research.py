"""Times sparse attention, recurrences, sparse matrices, narrow weights and statistics, beside their peers.

    python benchmarks/research.py [PART OF A NAME]

`crates/einloom/benches/timings/research.rs` times einloom's ways, and saves each case's inputs and result. The peers
then take those inputs, and must agree within a thousandth. Times are medians, and a ratio is a way's time over the
first's.

XLA gets the recurrences in einloom's chunked form, with chunks of 16, 32 or 64 steps, and with their work inside the
scan, with or without a checkpoint, or all at once before it. The quickest of those counts.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from safetensors.numpy import load_file
from scipy import sparse

from timings import built_timings

Array = Any
Ways = Iterator[tuple[str, Callable[[], Array]]]


def median_ms(call: Callable[[], Array]) -> float:
    times: list[float] = []
    while len(times) < 3 or sum(times) < 0.5:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def decayed(logarithms: Array) -> tuple[Array, Array, Callable[..., Array]]:
    """A chunk's decays since its start and until its end, and a function for the scores of readers and writers."""
    steps = logarithms.shape[-2]
    if logarithms.shape[-1] == 1:
        between = jnp.tril(jnp.exp(jnp.cumsum(jnp.tril(logarithms.repeat(steps, -1), -1), -2)))
        return jnp.exp(logarithms.cumsum(-2)), between[..., -1, :, None], lambda r, w: r @ w.mT * between

    def halves(x: Array, length: int) -> Array:
        return jnp.split(x.reshape(*x.shape[:-2], -1, 2 * length, x.shape[-1]), 2, -2)

    def joined(earlier: Array, later: Array) -> Array:
        return jnp.concatenate([earlier, later], -2).reshape(*earlier.shape[:-3], steps, -1)

    since, until, borders = jnp.exp(logarithms), jnp.ones_like(logarithms), []
    for length in (1 << level for level in range(steps.bit_length() - 1)):
        (first, second), (third, fourth) = halves(since, length), halves(until, length)
        since, until = joined(first, second * first[..., -1:, :]), joined(third * second[..., -1:, :], fourth)
        borders.append((length, second, third))

    def scores(readers: Array, writers: Array) -> Array:
        squares = (readers * writers).sum(-1, keepdims=True)
        for length, after, before in borders:
            earlier, later = halves(squares, length)
            across = (halves(readers, length)[1] * after) @ (halves(writers, length)[0] * before).mT
            squares = joined(
                jnp.concatenate([earlier, jnp.zeros_like(earlier)], -1), jnp.concatenate([across, later], -1)
            )
        return squares

    return since, until, scores


def inverse(feedback: Array) -> Array:
    identity = jnp.broadcast_to(jnp.eye(feedback.shape[-1]), feedback.shape)
    return jax.scipy.linalg.solve_triangular(-feedback, identity, lower=True, unit_diagonal=True)


def shifted(x: Array, first: float = 0) -> Array:
    return jnp.concatenate([jnp.full_like(x[..., :1, :], first), x[..., :-1, :]], -2)


def within_chunks(kind: str, q: Array, k: Array, v: Array, g: Array, *more: Array) -> dict[str, Array]:
    """All that does not depend on the state."""
    since, until, scores = decayed(-g if kind == "mamba2" else g)
    parts = {"whole": since[..., -1, :, None], "q": q * since, "k": k * until, "qk": scores(q, k), "v": v}
    if kind == "mamba2":
        return parts | {"v": g * v}
    if kind == "delta":
        return parts | {"reads": k * since, "solve": inverse(-more[0] * scores(k, k)) * more[0].mT}
    a, b = more
    before = [shifted(scores(jnp.roll(a, -1, -2), writers)) for writers in (b, k)]
    feedback = {"reads": a * shifted(since, 1), "solve": inverse(before[0]), "given": before[1] @ v}
    return parts | feedback | {"b": b * until, "qb": scores(q, b)}


def advance(kind: str, state: Array, part: dict[str, Array]) -> tuple[Array, Array]:
    values = part["solve"] @ (part["v"] - part["reads"] @ state) if kind == "delta" else part["v"]
    after, outputs = part["whole"] * state + part["k"].mT @ values, part["q"] @ state + part["qk"] @ values
    if kind != "rwkv7":
        return after, outputs
    found = part["solve"] @ (part["reads"] @ state + part["given"])
    return after + part["b"].mT @ found, outputs + part["qb"] @ found


def chunked(kind: str, length: int, place: str, inputs: list[Array]) -> Array:
    heads, steps, features = inputs[0].shape
    chunks = [x.reshape(heads, -1, length, x.shape[-1]).swapaxes(0, 1) for x in inputs]
    start = jnp.zeros((heads, features, features))

    def step(state: Array, chunk: list[Array]) -> tuple[Array, Array]:
        return advance(kind, state, within_chunks(kind, *chunk))

    if place == "before":
        _, outputs = jax.lax.scan(partial(advance, kind), start, within_chunks(kind, *chunks))
    else:
        _, outputs = jax.lax.scan(jax.checkpoint(step) if place == "checkpoint" else step, start, chunks)
    return outputs.swapaxes(0, 1).reshape(heads, steps, features)


def on_xla(function: Callable[..., Array], inputs: list[Array], has_gradients: bool) -> Callable[[], Array]:
    def sizes(inputs: list[Array]) -> Array:
        return jnp.stack([(x * x).sum() for x in jax.grad(lambda x: (function(x) ** 2).sum())(inputs)])

    compiled, arrays = jax.jit(sizes if has_gradients else function), jax.device_put(inputs)
    return lambda: compiled(arrays).block_until_ready()


def ctc(inputs: list[Array], has_gradients: bool) -> Array:
    logits, steps, labels, lengths = map(torch.from_numpy, inputs)
    logarithms = logits.requires_grad_(has_gradients).log_softmax(-1).transpose(0, 1)
    losses = torch.nn.functional.ctc_loss(logarithms, labels.long(), steps, lengths, reduction="none")
    return torch.autograd.grad(losses.square().sum(), logits)[0].square().sum() if has_gradients else losses


def peers(case: str, x: list[Array]) -> Ways:
    kind, has_gradients = case.split()[0], case.endswith("gradients")
    match kind:
        case "mamba2" | "delta" | "rwkv7" if has_gradients:
            for length, place in product((16, 32, 64), ("before", "inside", "checkpoint")):
                yield "XLA", on_xla(partial(chunked, kind, length, place), x, has_gradients)
        case "sparse":
            matrix = sparse.csr_array((x[2], x[1], x[0]), (len(x[3]), len(x[3])))
            tensor = torch.sparse_csr_tensor(*map(torch.from_numpy, x[:3]), matrix.shape, check_invariants=True)
            yield "SciPy", lambda: matrix @ x[3]
            yield "PyTorch", lambda: tensor @ torch.from_numpy(x[3])
        case "ctc":
            yield "PyTorch", lambda: ctc(x, has_gradients)
        case "quantiles":
            yield "NumPy", lambda: np.quantile(x[0], [0.1, 0.5, 0.9])
        case "medians":
            yield "NumPy", lambda: np.median(x[0].reshape(-1, 100), 1)
        case "histogram":
            yield "NumPy", lambda: np.histogram(x[0], 100, (-3, 3))[0]
            yield "PyTorch", lambda: torch.histc(torch.from_numpy(x[0]), 100, -3, 3)
        case "interpolate":
            yield "NumPy", lambda: np.interp(*x)
            yield "XLA", on_xla(lambda x: jnp.interp(*x), x, has_gradients)


def main() -> None:
    times: dict[str, dict[str, float]] = {}
    with tempfile.TemporaryDirectory() as folder:
        command = [built_timings(), "research", "".join(sys.argv[1:]), folder]
        for line in subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines():
            case, way, milliseconds = line.split("\t")
            times.setdefault(case, {})[way] = float(milliseconds)
        for case, ways in times.items():
            path = Path(folder, f"{case}.safetensors")
            saved = load_file(path) if path.exists() else {"1": np.empty(0)}
            ours = saved.pop("1")
            for way, call in peers(case, [saved[name] for name in sorted(saved)]):
                np.testing.assert_allclose(call(), ours, atol=1e-3 * np.abs(ours).max(), err_msg=f"{case} on {way}")
                ways[way] = min(median_ms(call), ways.get(way, np.inf))
            (first, least), *others = ways.items()
            ratios = "".join(f", {way} {milliseconds / least:.2f}x" for way, milliseconds in others)
            print(f"{case}: {first} {least:.4g} ms{ratios}", flush=True)


if __name__ == "__main__":
    main()
