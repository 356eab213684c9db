"""Times the portable tier beside the AVX2 code, on the programs that compare.py exports.

    python compare.py --export DIRECTORY
    python tiers.py --einloom BINARY DIRECTORY [WORKLOAD ...]

The binary needs the `portable` feature. The tiers take turns, and the best median of each counts, once its results have
matched XLA's. A ratio is the AVX2 code's time over the portable tier's.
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

TIERS = ("avx2", "portable")


def measure(name: str, options: argparse.Namespace) -> dict[str, Timing]:
    stem = options.directory / name
    with tempfile.TemporaryDirectory() as scratch:

        def einloom(tier: str, command: str, *flags: str) -> bytes:
            words = [options.einloom, command, f"{stem}.mlir", "--inputs", f"{stem}.inputs.npz", *flags]
            environment = os.environ | {"EINLOOM_ISA": tier, "EINLOOM_CACHE_DIR": scratch}
            return subprocess.check_output(words, env=environment)

        for tier in TIERS:
            einloom(tier, "run", "--outputs", f"{scratch}/actual.npz")
            check_results(name, f"{scratch}/actual.npz", f"{stem}.expected.npz")
        turns: dict[str, list[Timing]] = {tier: [] for tier in TIERS}
        for tier in TIERS * options.rounds:
            turns[tier].append(json.loads(einloom(tier, "bench", "--json", "--seconds", options.seconds)))
    return {
        tier: {key: min(turn[key] for turn in turns[tier]) for key in ("median_ms", "compile_ms")} for tier in TIERS
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path, help="where the programs are")
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--einloom", type=Path, required=True, help="the einloom binary")
    parser.add_argument("--rounds", type=int, default=3, help="turns each tier takes")
    parser.add_argument("--seconds", default="1", help="the length of a turn")
    options = parser.parse_args()

    print("| Workload | avx2 (ms) | portable (ms) | Ratio | avx2 compile (ms) | portable compile (ms) |")
    print("| --- | --: | --: | --: | --: | --: |")
    ratios = []
    for name in options.workloads:
        own, portable = measure(name, options).values()
        ratios.append(own["median_ms"] / portable["median_ms"])
        times = f"{own['median_ms']:.3f} | {portable['median_ms']:.3f} | {ratios[-1]:.2f}x"
        print(f"| `{name}` | {times} | {own['compile_ms']:.1f} | {portable['compile_ms']:.1f} |", flush=True)
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}x, worst {min(ratios):.2f}x")


if __name__ == "__main__":
    main()
