"""Times a wide range of everyday JAX programs on einloom, beside XLA and the best library routine for the job.

    python census.py [--json FILE] [--programs MODULE] [--check] [PROGRAM | GROUP ...]

Needs the einloom wheel. Each program runs in a process of its own, and must match XLA's results before its time
counts. The runners take turns, and each one's best median counts. A ratio is the fastest peer's time over einloom's.
With --check nothing is timed, which suits a slow EINLOOM_DEVICE.
"""

import argparse
import importlib
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

ROUNDS, SECONDS, PATIENCE = 2, 0.15, 90
# Without these, glibc hands large buffers back to the kernel and the peers pay page faults on every run.
KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(1 << 32), "MALLOC_MMAP_THRESHOLD_": str(1 << 30)}

Row = dict[str, Any]


@dataclass
class Case:
    function: Callable[..., Any]
    inputs: tuple[Any, ...]
    numpy: Callable[..., Any] | None = None
    torch: Callable[..., Any] | None = None
    tolerance: float = 1e-4  # as a share of each result's Euclidean norm


def median_ms(run: Callable[[], object]) -> float:
    time.sleep(0.05)  # lets the last runner's threads stop spinning
    times: list[float] = []
    deadline = time.perf_counter() + SECONDS
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        run()
        times.append((time.perf_counter() - start) * 1e3)
    return statistics.median(times)


def measure(make: Callable[[], Case], timed: bool) -> Row:
    import jax

    import einloom.jax

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    case = make()
    jax.config.update("jax_enable_x64", any(x.dtype in (np.float64, np.complex128) for x in case.inputs))
    runs: dict[str, Callable[..., Any]] = {}
    arrays, results, first = jax.device_put(case.inputs), {}, {}

    def finished(function: Callable[..., Any]) -> Any:
        return jax.block_until_ready(function(*arrays))

    jits: dict[str, Callable[..., Any]] = {"xla": jax.jit, "einloom": einloom.jax.jit}
    for name, jit in jits.items():
        runs[name] = partial(finished, jit(case.function))
        start = time.perf_counter()
        results[name] = jax.tree.leaves(runs[name]())
        first[name] = (time.perf_counter() - start) * 1e3
    for ours, theirs in zip(results["einloom"], results["xla"], strict=True):
        ours, theirs = (np.asarray(x).astype(np.complex128) for x in (ours, theirs))
        if not np.linalg.norm(ours - theirs) <= case.tolerance * np.linalg.norm(theirs):
            sys.exit(f"differs from XLA by {np.linalg.norm(ours - theirs) / np.linalg.norm(theirs):.1e}")
    if not timed:
        return {"first_call_ms": first}
    if case.numpy:
        runs["numpy"] = partial(case.numpy, *case.inputs)
    if case.torch:
        import torch

        def tensor(x: Any) -> Any:
            return torch.tensor(x.astype(np.float32)).bfloat16() if x.dtype.name == "bfloat16" else torch.tensor(x)

        tensors = [tensor(x) for x in case.inputs]
        runs["torch"] = partial(case.torch, torch, *tensors)
    turns = [{name: median_ms(run) for name, run in runs.items()} for _ in range(ROUNDS)]
    best = {name: min(turn[name] for turn in turns) for name in runs}
    ratio = min(ms for name, ms in best.items() if name != "einloom") / best["einloom"]
    return {"ms": best, "first_call_ms": first, "ratio": ratio}


def in_fresh_process(module: str, name: str, timed: bool) -> Row:
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")} | KEEP_MEMORY
    command = [sys.executable, __file__, "--programs", module, "--time", name, *([] if timed else ["--check"])]
    patience = PATIENCE if timed else None
    try:
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=patience)
    except subprocess.TimeoutExpired:
        return {"ratio": 0.0, "failure": f"no answer in {PATIENCE} s"}
    if done.returncode:
        return {"ratio": 0.0, "failure": (done.stderr.strip() or f"exit {done.returncode}")[-300:]}
    return json.loads(done.stdout.splitlines()[-1])


def check(module: str, names: list[str]) -> bool:
    """Whether any of the programs fails."""
    failures = 0
    for name in names:
        failure = in_fresh_process(module, name, timed=False).get("failure")
        failures += failure is not None
        print(f"{name:22}", failure or "agrees", flush=True)
    print(f"{len(names) - failures} of {len(names)} agree")
    return failures > 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("selection", nargs="*", help="programs, or groups")
    parser.add_argument("--programs", default="census_programs", help="the module that lists them")
    parser.add_argument("--json", type=Path, help="also write the rows here")
    parser.add_argument("--check", action="store_true", help="only hold the results against XLA's")
    parser.add_argument("--time", help=argparse.SUPPRESS)
    options = parser.parse_args()
    groups = importlib.import_module(options.programs).GROUPS
    programs = {name: (group, make) for group, cases in groups.items() for name, make in cases.items()}
    if options.time:
        print(json.dumps(measure(programs[options.time][1], timed=not options.check)))
        return
    if unknown := set(options.selection) - set(programs) - set(groups):
        parser.error(f"no such program or group: {', '.join(sorted(unknown))}")

    selection = set(options.selection or programs)
    chosen = {name: group for name, (group, _) in programs.items() if {name, group} & selection}
    if options.check:
        sys.exit(check(options.programs, list(chosen)))

    rows = {}
    for name, group in chosen.items():
        row = rows[name] = in_fresh_process(options.programs, name, timed=True) | {"group": group}
        cells = " | ".join(f"{runner} {ms:8.3f}" for runner, ms in row.get("ms", {}).items())
        print(f"{group:9}{name:22}{row['ratio']:6.2f}x ", row.get("failure", cells), flush=True)
    if options.json:
        options.json.write_text(json.dumps(rows, indent=1))
    for group in [*dict.fromkeys(row["group"] for row in rows.values()), "all"]:
        ratios = [row["ratio"] for row in rows.values() if group in (row["group"], "all")]
        mean = statistics.geometric_mean(ratios) if all(ratios) else 0.0
        figures = f"geometric mean {mean:.2f}x, median {statistics.median(ratios):.2f}x, worst {min(ratios):.2f}x"
        print(f"{group}: {figures}, slower on {sum(ratio < 1 for ratio in ratios)} of {len(ratios)}")


if __name__ == "__main__":
    main()
