"""Times loops of small ops in einloom without `jit`, and in PyTorch's eager mode.

python benchmarks/eager.py
"""

import json
import statistics
import subprocess
import time
from collections.abc import Callable

import torch

from timings import built_timings

STEPS = 20_000
RUNS = 5

Step = Callable[[torch.Tensor, torch.Tensor, float], torch.Tensor]

# As in `eager_loop.rs`: the shape of each loop's tensors, its number of ops, and its step.
LOOPS: dict[str, tuple[tuple[int, ...], int, Step]] = {
    "one op": ((16,), 1, lambda x, w, _: x + w),
    "tensors": ((16,), 4, lambda x, w, _: (x * w + w).abs() - w),
    "scalars": ((16,), 4, lambda x, _, scalar: (x * 0.5 + scalar).tanh() - scalar),
    "layer": ((16, 16), 3, lambda x, w, _: (x @ w + w).tanh()),
    "softmax": ((16, 16), 2, lambda x, w, _: (x + w).softmax(-1)),
}


@torch.inference_mode()
def nanoseconds(name: str, reads: bool) -> float:
    """The median run's time for each op."""
    shape, ops, step = LOOPS[name]
    fixed = torch.full(shape, 0.05)
    times = []
    for _ in range(RUNS):
        start, state = time.perf_counter_ns(), fixed
        for number in range(1, STEPS + 1):
            state = step(state, fixed, 1 / number)
            if reads:
                state.sum().item()
        times.append(time.perf_counter_ns() - start)
    return statistics.median(times) / (STEPS * (ops + reads))


def main() -> None:
    output = subprocess.run([built_timings(), "eager_loop"], check=True, capture_output=True, text=True).stdout
    torch.set_num_threads(1)  # Its best setting for tensors this small.
    print("| Loop | Reads each step | einloom, ns per op | PyTorch | Programs compiled |\n|---|---|---|---|---|")
    for row in map(json.loads, output.splitlines()):
        theirs = nanoseconds(row["loop"], row["reads"])
        print(f"| {row['loop']} | {'yes' if row['reads'] else 'no'} | {row['ns']} | {theirs:.0f} | {row['programs']} |")


if __name__ == "__main__":
    main()
