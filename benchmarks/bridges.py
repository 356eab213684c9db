"""Times `einloom.jax.jit` beside `jax.jit` and `einloom bench`, on the programs of compare.py and on trivial calls.

    python bridges.py --einloom BINARY [--rounds N] [--json FILE] [WORKLOAD | GROUP ...]

Each workload has a process of its own, in which its results are held against XLA's and the three then take turns.
A ratio is the median of `jax.jit` over that of `einloom.jax.jit`: above 1 is a win.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

import einloom.jax
from compare import TOLERANCE, in_fresh_process, timed
from frameworks import Jax
from workloads import WORKLOADS

SECONDS = 0.4
JITS: dict[str, Callable[..., Any]] = {"jax.jit": jax.jit, "einloom.jax.jit": einloom.jax.jit}
# How many arrays go into a trivial call, and how many come out.
CALLS = [(1, 1), (101, 1), (101, 101)]


def best_medians(runners: dict[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    turns = [{name: median() for name, median in runners.items()} for _ in range(rounds)]
    return {name: min(turn[name] for turn in turns) for name in runners}


def workload_ms(name: str, binary: Path, rounds: int) -> dict[str, float]:
    workload = WORKLOADS[name]()
    peers = {label: Jax(jit) for label, jit in JITS.items()}
    (theirs, arguments), (ours, _) = (peer.program(workload) for peer in peers.values())
    expected, actual = (jax.tree.leaves(function(*arguments)) for function in (theirs, ours))
    for position, (x, y) in enumerate(zip(actual, expected, strict=True)):
        if x.shape != y.shape or not np.linalg.norm(np.subtract(x, y)) <= TOLERANCE[workload.group] * np.linalg.norm(y):
            raise RuntimeError(f"result {position} differs from XLA's")

    with tempfile.TemporaryDirectory() as directory:
        program, inputs = Path(directory, "program.mlir"), Path(directory, "inputs.npz")
        program.write_text(theirs.lower(*arguments).as_text())
        np.savez(inputs, *jax.tree.leaves(arguments))
        bench = [str(binary), "bench", str(program), "--inputs", str(inputs), "--seconds", str(SECONDS), "--json"]
        runners: dict[str, Callable[[], float]] = {
            label: partial(median_ms, peer.prepare(workload)) for label, peer in peers.items()
        }
        runners["einloom bench"] = lambda: json.loads(in_fresh_process(directory, *bench))["median_ms"]
        return best_medians(runners, rounds)


def median_ms(run: Callable[[], object]) -> float:
    return timed(run, SECONDS)["median_ms"]


def call_us(function: Callable[..., Any], arrays: list[jax.Array]) -> float:
    """The time of a call whose result is waited for, with JAX's default settings."""

    def batch() -> float:
        start = time.perf_counter()
        for _ in range(50):
            function(arrays)[0].block_until_ready()
        return (time.perf_counter() - start) / 50 * 1e6

    return statistics.median(batch() for _ in range(21))


def trivial(outputs: int, arrays: list[jax.Array]) -> list[Any]:
    return [x + 1 for x in arrays] if outputs == len(arrays) else [sum(arrays)]


def report(name: str, row: dict[str, float], unit: str) -> None:
    cells = [f"{runner} {median:9.3f} {unit}" for runner, median in row.items()]
    print(f"{name:18}", " | ".join(cells), f"{row['jax.jit'] / row['einloom.jax.jit']:.2f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("selection", nargs="*", help="workloads, or the groups dense, fused, science, train, calls")
    parser.add_argument("--einloom", type=Path, required=True, help="the einloom binary")
    parser.add_argument("--rounds", type=int, default=3, help="turns each runner takes; its best median counts")
    parser.add_argument("--json", type=Path, help="also write the rows here")
    parser.add_argument("--time", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.time:
        print(json.dumps(workload_ms(options.time, options.einloom, options.rounds)))
        return

    wanted = set(options.selection)
    groups = {name: make().group for name, make in WORKLOADS.items()}
    if unknown := wanted - set(groups) - set(groups.values()) - {"calls"}:
        parser.error(f"no such workload or group: {', '.join(sorted(unknown))}")
    rows: dict[str, dict[str, float]] = {}
    for inputs, outputs in CALLS if not wanted or "calls" in wanted else []:
        name, arrays = f"{inputs} in, {outputs} out", [jax.numpy.full(4, float(i)) for i in range(inputs)]
        runners = {label: partial(call_us, jit(partial(trivial, outputs)), arrays) for label, jit in JITS.items()}
        rows[name] = best_medians(dict(runners), options.rounds)
        report(name, rows[name], "µs")

    names = [name for name, group in groups.items() if not wanted or wanted & {name, group}]
    for name in names:
        with tempfile.TemporaryDirectory() as cache:
            command = [__file__, "--time", name, "--einloom", options.einloom, "--rounds", str(options.rounds)]
            rows[name] = json.loads(in_fresh_process(cache, sys.executable, *command))
        report(name, rows[name], "ms")
    for group in dict.fromkeys(groups[name] for name in names):
        ratios = [rows[name]["jax.jit"] / rows[name]["einloom.jax.jit"] for name in names if groups[name] == group]
        print(f"{group}: geometric mean {statistics.geometric_mean(ratios):.2f}x, worst {min(ratios):.2f}x")
    if options.json:
        options.json.write_text(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
