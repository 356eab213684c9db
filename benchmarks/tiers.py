"""Times the AVX-512 code and the portable tier beside the AVX2 code, on the programs that compare.py exports.

    python compare.py --export DIRECTORY
    python tiers.py --einloom BINARY [--tiers avx512,portable] DIRECTORY [WORKLOAD ...]

The binary needs the `portable` feature. The tiers take turns, and the best median of each counts, once its results have
matched XLA's. A ratio is the AVX2 code's time over the other tier's.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

from compare import Timing, check_results
from workloads import WORKLOADS

BASELINE = "avx2"


def measure(name: str, tiers: list[str], options: argparse.Namespace) -> dict[str, Timing]:
    stem = options.directory / name
    with tempfile.TemporaryDirectory() as scratch:

        def einloom(tier: str, command: str, *flags: str) -> bytes:
            words = [options.einloom, command, f"{stem}.mlir", "--inputs", f"{stem}.inputs.npz", *flags]
            environment = os.environ | {"EINLOOM_ISA": tier, "EINLOOM_CACHE_DIR": scratch}
            return subprocess.check_output(words, env=environment)

        for tier in tiers:
            einloom(tier, "run", "--outputs", f"{scratch}/actual.npz")
            check_results(name, f"{scratch}/actual.npz", f"{stem}.expected.npz")
        turns: dict[str, list[Timing]] = {tier: [] for tier in tiers}
        for tier in tiers * options.rounds:
            turns[tier].append(json.loads(einloom(tier, "bench", "--json", "--seconds", options.seconds)))
    return {
        tier: {key: min(turn[key] for turn in turns[tier]) for key in ("median_ms", "compile_ms")} for tier in tiers
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path, help="where the programs are")
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--einloom", type=Path, required=True, help="the einloom binary")
    parser.add_argument("--tiers", default="avx512,portable", help="those to time beside AVX2")
    parser.add_argument("--rounds", type=int, default=3, help="turns each tier takes")
    parser.add_argument("--seconds", default="1", help="the length of a turn")
    options = parser.parse_args()

    ratios: dict[str, list[float]] = {tier: [] for tier in options.tiers.split(",")}
    tiers = [BASELINE, *ratios]
    headings = [f"{tier} (ms)" for tier in tiers] + [f"{tier} ratio" for tier in ratios]
    headings += [f"{tier} compile (ms)" for tier in tiers]
    print(f"| Workload | {' | '.join(headings)} |\n| --- |{' --: |' * len(headings)}")
    for name in options.workloads:
        timings = measure(name, tiers, options)
        for tier, column in ratios.items():
            column.append(timings[BASELINE]["median_ms"] / timings[tier]["median_ms"])
        cells = [f"{timing['median_ms']:.3f}" for timing in timings.values()]
        cells += [f"{column[-1]:.2f}x" for column in ratios.values()]
        cells += [f"{timing['compile_ms']:.1f}" for timing in timings.values()]
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
    print()
    for tier, column in ratios.items():
        print(f"{tier}: geometric mean {statistics.geometric_mean(column):.2f}x, worst {min(column):.2f}x")


if __name__ == "__main__":
    main()
