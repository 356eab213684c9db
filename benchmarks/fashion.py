"""Trains the CNN on Fashion-MNIST with `einloom train` and with PyTorch, by the same recipe, and compares the times.

    python fashion.py [--einloom BINARY] [--data FOLDER] [--seed N] [--steps N] [--rounds N] [--channels-last]

Each side is a process of its own, which reads the files, trains, and scores the test set after every epoch. einloom is
timed from outside, with its compiling, checkpoints and report. PyTorch is timed from after its import.
"""

import argparse
import gzip
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

EPOCHS = 3
BATCH_SIZE = 64
LEARNING_RATE = 0.004
WARM_UP = 200
# Without these, glibc hands large buffers back to the kernel and PyTorch pays page faults on every step.
KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(1 << 32), "MALLOC_MMAP_THRESHOLD_": str(1 << 30)}

# "test_accuracy" and "seconds".
Result = dict[str, float]


def read_idx(folder: Path, name: str) -> NDArray[np.uint8]:
    data = gzip.decompress((folder / f"{name}-ubyte.gz").read_bytes())
    shape = np.frombuffer(data, ">u4", count=data[3], offset=4)
    return np.frombuffer(data, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def torch_cnn() -> Any:
    from torch import nn

    return nn.Sequential(
        *(nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(64 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10)),
    )


def train_in_torch(folder: Path, seed: int, steps: int | None, channels_last: bool) -> Result:
    import torch
    from torch import nn

    start = time.perf_counter()
    torch.manual_seed(seed)
    (images, labels), (test_images, test_labels) = (
        (
            torch.tensor(read_idx(folder, f"{part}-images-idx3")).unsqueeze(1) / 255,
            torch.tensor(read_idx(folder, f"{part}-labels-idx1")).long(),
        )
        for part in ("train", "t10k")
    )
    model = torch_cnn()
    if channels_last:
        model = model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE, fused=True)
    total = steps or EPOCHS * math.ceil(len(images) / BATCH_SIZE)

    def factor(step: int) -> float:
        if step < WARM_UP:
            return (step + 1) / WARM_UP
        return (1 + math.cos(math.pi * (step - WARM_UP) / max(total - WARM_UP, 1))) / 2

    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
    taken, accuracy = 0, 0.0
    while taken < total:
        for batch in torch.randperm(len(images)).split(BATCH_SIZE)[: total - taken]:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimizer.step()
            schedule.step()
            taken += 1
        with torch.inference_mode():
            guesses = torch.cat([model(batch).argmax(-1) for batch in test_images.split(BATCH_SIZE)])
        accuracy = (guesses == test_labels).double().mean().item()
    return {"test_accuracy": accuracy, "seconds": time.perf_counter() - start}


def run_einloom(options: argparse.Namespace) -> Result:
    length = f"--steps {options.steps}" if options.steps else f"--epochs {EPOCHS}"
    recipe = f"{length} --batch-size {BATCH_SIZE} --lr {LEARNING_RATE} --warm-up {WARM_UP} --schedule cosine"
    command = [options.einloom, "train", "--data", options.data, *recipe.split(), "--seed", str(options.seed)]
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        results = json.loads(subprocess.check_output([*command, "--out", out, "--json"]))
        return {"test_accuracy": results["test_accuracy"], "seconds": time.perf_counter() - start}


def run_torch() -> Result:
    command = [sys.executable, __file__, *sys.argv[1:], "--only-torch"]
    result: Result = json.loads(subprocess.check_output(command, env=os.environ | KEEP_MEMORY))
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--einloom", type=Path, default=Path(__file__).parents[1] / "target/release/einloom")
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, help="a shorter run, in place of the recipe's epochs")
    parser.add_argument("--rounds", type=int, default=1, help="how often the two take turns")
    parser.add_argument("--channels-last", action="store_true", help="PyTorch's other layout for images")
    parser.add_argument("--only-torch", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.only_torch:
        print(json.dumps(train_in_torch(options.data, options.seed, options.steps, options.channels_last)))
        return

    ratios = []
    for _ in range(options.rounds):
        results = {"einloom": run_einloom(options), "PyTorch": run_torch()}
        for name, result in results.items():
            print(f"{name:8} {result['test_accuracy']:.2%} in {result['seconds']:.1f} s", flush=True)
        ratios.append(results["einloom"]["seconds"] / results["PyTorch"]["seconds"])
    print(f"einloom takes {statistics.median(ratios):.2f} of PyTorch's time")


if __name__ == "__main__":
    main()
