"""Times PyTorch models in eager mode, on Inductor and on einloom, taking turns in one process.

    python torch_compile.py [--backends eager,inductor,einloom] [--rounds N] [--json FILE] [WORKLOAD ...]

Each compiled model must be one graph, einloom may leave no op to PyTorch, and its results (in training, the gradients)
are held against eager mode's before its time counts. A training step includes PyTorch's fused Adam. Inductor's first
call is quick only if TORCHINDUCTOR_CACHE_DIR has seen the workload. A ratio is Inductor's time over einloom's.
"""

import argparse
import json
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from compare import TOLERANCE, timed
from einloom.torch import FallbackWarning
from frameworks import LEARNING_RATE, Torch
from workloads import WORKLOADS

# Long enough for the last back end's threads to stop spinning.
PAUSE_SECONDS = 0.2

Compile = Callable[[Any], Any]
# One run, which returns the tensors to compare.
Run = Callable[[], list[torch.Tensor]]


def inference(model: torch.nn.Module, **inputs: Any) -> Callable[[Compile], Run]:
    def prepare(compile: Compile) -> Run:
        function = compile(model)
        return torch.no_grad()(lambda: [function(**inputs).logits])

    return prepare


def gpt2() -> Callable[[Compile], Run]:
    model = transformers.AutoModelForCausalLM.from_pretrained("openai-community/gpt2")
    return inference(model, input_ids=torch.randint(model.config.vocab_size, (1, 128)), use_cache=False)


def resnet50() -> Callable[[Compile], Run]:
    model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    return inference(model, pixel_values=torch.randn(1, 3, 224, 224))


def training(name: str) -> Callable[[Compile], Run]:
    workload, ops = WORKLOADS[name](), Torch(compiled=False)
    inputs = [torch.from_numpy(x.astype(np.int64) if x.dtype == np.int32 else x) for x in workload.inputs]

    def prepare(compile: Compile) -> Run:
        loss = compile(partial(workload.function, ops))
        parameters = [torch.tensor(p, requires_grad=True) for p in workload.parameters or ()]
        optimizer = torch.optim.Adam(parameters, LEARNING_RATE, fused=True)

        def step() -> list[torch.Tensor]:
            optimizer.zero_grad()
            loss(parameters, *inputs).backward()
            optimizer.step()
            return [parameter.grad for parameter in parameters]

        return step

    return prepare


# Each with its group in `TOLERANCE`.
MODELS: dict[str, tuple[Callable[[], Callable[[Compile], Run]], str]] = {
    "gpt2": (gpt2, "dense"),
    "resnet50": (resnet50, "dense"),
    "train_cnn": (partial(training, "train_cnn"), "train"),
    "train_gpt": (partial(training, "train_gpt"), "train"),
}


def measure(name: str, backends: list[str], rounds: int) -> dict[str, dict[str, float]]:
    torch.manual_seed(0)
    torch.compiler.reset()
    load, group = MODELS[name]
    prepare = load()
    expected = prepare(lambda model: model)()
    runs, row = {}, {}
    for backend in backends:
        runs[backend] = prepare(partial(torch.compile, backend=backend, fullgraph=True, disable=backend == "eager"))
        start = time.perf_counter()
        actual = runs[backend]()
        seconds = time.perf_counter() - start
        error = max(float((a - e).norm() / e.norm()) for a, e in zip(actual, expected, strict=True))
        if not error <= TOLERANCE[group]:
            raise SystemExit(f"{name}: on {backend}, a result is off by {error:.1e} of its norm")
        row[backend] = {"first_call_s": seconds, "error": error, "median_ms": float("inf")}
    for _ in range(rounds):
        for backend, run in runs.items():
            time.sleep(PAUSE_SECONDS)
            row[backend]["median_ms"] = min(row[backend]["median_ms"], timed(run)["median_ms"])
    cells = [
        "{} {median_ms:7.2f} ms (first call {first_call_s:4.1f} s, error {error:.0e})".format(backend, **timing)
        for backend, timing in row.items()
    ]
    if {"inductor", "einloom"} <= row.keys():
        cells.append(f"{row['inductor']['median_ms'] / row['einloom']['median_ms']:.2f}x")
    print(f"{name:10}", " | ".join(cells), flush=True)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", help=", ".join(MODELS))
    parser.add_argument("--backends", default="eager,inductor,einloom")
    parser.add_argument("--rounds", type=int, default=2, help="turns each back end takes; its best median counts")
    parser.add_argument("--json", type=Path, help="also write the rows here")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(MODELS):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    warnings.simplefilter("error", FallbackWarning)
    rows = {name: measure(name, options.backends.split(","), options.rounds) for name in options.workloads or MODELS}
    if options.json:
        options.json.write_text(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
