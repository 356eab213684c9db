"""Times einloom beside its peers on ever more cores, from one to all that this process may use. It needs Linux.

    python scaling.py --einloom BINARY [--cores 1,2,4] [--peers torch,xla] [--rounds N] [--json FILE] [WORKLOAD ...]

Each count is a run of compare.py's measurement, with every runner pinned to that many cores and told of no more.
A core is a physical one: its other hardware threads stay idle. Cores are taken one socket after another.
Each table gives a runner's median, and its speed-up over the first count.
"""

import argparse
import json
import os
from collections.abc import Sequence
from pathlib import Path

from compare import Row, measure
from frameworks import PEERS
from workloads import WORKLOADS

DEFAULT_WORKLOADS = ["matmul_1024", "conv3x3", "attention", "n_body", "train_cnn", "train_gpt"]
# XLA counts the cores that it is pinned to. These might count the machine's, or be set already.
THREAD_VARIABLES = ["EINLOOM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"]


def physical_cores() -> list[int]:
    """One processor of each core that this process may use, in the order of their sockets."""
    processors: dict[tuple[int, str], int] = {}
    for processor in sorted(os.sched_getaffinity(0)):
        topology = Path(f"/sys/devices/system/cpu/cpu{processor}/topology")
        try:
            core = int((topology / "physical_package_id").read_text()), (topology / "thread_siblings_list").read_text()
        except OSError:
            core = 0, str(processor)
        processors.setdefault(core, processor)
    return [processors[core] for core in sorted(processors, key=lambda core: core[0])]


def doubling(most: int) -> list[int]:
    return [1 << power for power in range((most - 1).bit_length())] + [most]


def pin(processors: Sequence[int]) -> None:
    """Confines this process, and so every runner that it starts."""
    os.sched_setaffinity(0, processors)
    # JAX would take a GPU if there is one.
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(len(processors))), JAX_PLATFORMS="cpu", EINLOOM_DEVICE="cpu")


def table(name: str, rows: dict[int, Row]) -> str:
    runners = list(dict.fromkeys(runner for row in rows.values() for runner in row if runner != "ratio"))
    first = next(iter(rows.values()))

    def cell(row: Row, runner: str) -> str:
        if runner not in row or runner not in first:
            return "failed"
        median = row[runner]["median_ms"]
        return f"{median:.3f} ms, {first[runner]['median_ms'] / median:.1f}x"

    lines = [[f"`{name}`: cores", *runners, "Ratio"], ["--:"] * (len(runners) + 2)]
    for cores, row in rows.items():
        lines.append([str(cores), *(cell(row, runner) for runner in runners), f"{row['ratio']:.2f}x"])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=DEFAULT_WORKLOADS, help="any of compare.py's")
    parser.add_argument("--einloom", type=Path, required=True, help="the einloom binary")
    parser.add_argument("--cores", help="the counts to try; by default, the powers of two and then all")
    parser.add_argument("--peers", default=",".join(PEERS))
    parser.add_argument("--rounds", type=int, default=2, help="turns each runner takes; its best median counts")
    parser.add_argument("--json", type=Path, help="also write the rows here, by workload and count")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    cores = physical_cores()
    counts = options.cores.split(",") if options.cores else [str(count) for count in doubling(len(cores))]
    if not all(count.isdecimal() and 1 <= int(count) <= len(cores) for count in counts):
        parser.error(f"--cores takes counts from 1 to {len(cores)}, with commas between them")

    rows: dict[str, dict[int, Row]] = {name: {} for name in options.workloads}
    for count in map(int, counts):
        print(f"On {count} of {len(cores)} cores:", flush=True)
        pin(cores[:count])
        for name, by_count in rows.items():
            by_count[count] = measure(name, options.peers.split(","), options.einloom, options.rounds)
    for name, by_count in rows.items():
        print(f"\n{table(name, by_count)}")
    if options.json:
        options.json.write_text(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
