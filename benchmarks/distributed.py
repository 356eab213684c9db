"""Trains the CNN on Fashion-MNIST on one rank and on two, of one thread each, with einloom and with PyTorch's DDP.

    python distributed.py [--einloom BINARY] [--data FOLDER] [--batch-size N] [--steps N] [--rounds N]

The binary needs the feature `mpi`. A figure is the whole batch over the median time of a step, and all take turns in
each round. Two runs that share nothing but the machine, each on half the batch, show the most that two ranks could do.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from fashion import KEEP_MEMORY, read_idx, torch_cnn

MPIRUN = ["mpirun", "--allow-run-as-root", "--mca", "pml", "ob1"]
MPIRUN += ["--mca", "oob_tcp_if_include", "lo", "--mca", "btl_tcp_if_include", "lo"]
ONE_THREAD = {"EINLOOM_THREADS": "1", "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
BASELINE = "einloom, 1 rank"

Command = list[str]


def time_torch(options: argparse.Namespace) -> None:
    """Takes part in a job that `mpirun` started. The first rank prints what `einloom train --json` would."""
    import torch
    from torch import distributed, nn

    rank, ranks = (int(os.environ[f"OMPI_COMM_WORLD_{name}"]) for name in ("RANK", "SIZE"))
    images = torch.tensor(read_idx(options.data, "train-images-idx3")).unsqueeze(1)
    labels = torch.tensor(read_idx(options.data, "train-labels-idx1")).long()
    model = torch_cnn().to(memory_format=torch.channels_last)
    if ranks > 1:
        distributed.init_process_group("gloo", f"file://{options.only_torch}/meeting", rank=rank, world_size=ranks)
        model = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    optimizer, times = torch.optim.Adam(model.parameters(), fused=True), []
    for _ in range(options.steps):
        batch = torch.randint(len(images), [options.batch_size // ranks])
        inputs, targets, start = images[batch], labels[batch], time.perf_counter()
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs / 255), targets).backward()
        optimizer.step()
        times.append(time.perf_counter() - start)
    if rank == 0:
        print(json.dumps({"median_step_ms": 1e3 * statistics.median(times)}))
    if ranks > 1:
        distributed.destroy_process_group()


def contenders(options: argparse.Namespace) -> dict[str, Callable[[str], list[Command]]]:
    """For each, the commands to run at once, given an empty folder."""

    def einloom(out: str, batch_size: int = options.batch_size) -> Command:
        flags = f"--steps {options.steps} --batch-size {batch_size} --json".split()
        return [str(options.einloom), "train", "--data", str(options.data), "--out", out, *flags]

    def torch(out: str) -> Command:
        allocator = (f"{name}={value}" for name, value in KEEP_MEMORY.items())
        return ["env", *allocator, sys.executable, __file__, *sys.argv[1:], "--only-torch", out]

    def on(ranks: int, command: Callable[[str], Command], link: str = "vader") -> Callable[[str], list[Command]]:
        return lambda out: [[*MPIRUN, "--mca", "btl", f"self,{link}", "-np", str(ranks), *command(out)]]

    return {
        BASELINE: on(1, einloom),
        "einloom, 2 ranks": on(2, einloom),
        "einloom, 2 ranks over TCP": on(2, einloom, "tcp"),
        "einloom, 2 separate runs": lambda out: [einloom(f"{out}/{run}", options.batch_size // 2) for run in "ab"],
        "PyTorch, 1 rank": on(1, torch),
        "PyTorch DDP, 2 ranks": on(2, torch),
    }


def step_ms(commands: Callable[[str], list[Command]]) -> float:
    """The step of the slowest of the commands."""
    with tempfile.TemporaryDirectory() as out:
        runs = [subprocess.Popen(run, env=os.environ | ONE_THREAD, stdout=subprocess.PIPE) for run in commands(out)]
        return max(float(json.loads(run.communicate()[0])["median_step_ms"]) for run in runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--einloom", type=Path, default=Path(__file__).parents[1] / "target/release/einloom")
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--batch-size", type=int, default=128, help="of both ranks together")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only-torch", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.only_torch:
        return time_torch(options)

    rounds = [{name: step_ms(run) for name, run in contenders(options).items()} for _ in range(options.rounds)]
    print("| | Step, ms | Samples/s | Speed beside one rank of einloom, in each round |\n|---|--:|--:|---|")
    for name in rounds[0]:
        step = statistics.median(times[name] for times in rounds)
        speeds = ", ".join(f"{times[BASELINE] / times[name]:.2f}" for times in rounds)
        print(f"| {name} | {step:.1f} | {1e3 * options.batch_size / step:,.0f} | {speeds} |")


if __name__ == "__main__":
    main()
