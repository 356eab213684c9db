"""Times pretrained models on einloom beside the peers of models.py, and checks that their answers agree.

    python pretrained.py [--einloom BINARY] [--llama-bin DIRECTORY] [generate] [embed] [classify]

einloom runs just before the peers and just after, and the mean of the two counts, since a shared machine drifts. Each
side reports what models.py does: llama.cpp's and einloom's best rate of five, and otherwise a median.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from models import NEW_TOKENS, PROMPT, PROMPT_TOKENS, SENTENCES

FORMATS = ("f32", "bf16", "int8", "int4")
SIDE = 224

Report = dict[str, Any]
Runner = Callable[..., Report]


def reported(*command: object) -> Report:
    report: Report = json.loads(subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE).stdout)
    return report


def around(peers: Runner, ours: Callable[[], dict[str, float]]) -> tuple[Report, dict[str, float]]:
    before, theirs, after = ours(), peers(), ours()
    return theirs, {name: statistics.mean([before[name], after[name]]) for name in before}


def generate(einloom: Runner, peers: Runner) -> None:
    def run(*flags: object) -> Report:
        return einloom("--model", "HuggingFaceTB/SmolLM2-135M-Instruct", "--prompt", PROMPT, "--temperature", 0, *flags)

    def rates() -> dict[str, float]:
        found = {}
        for weights in FORMATS:
            timed = ("--weights", weights, "--repeat", 5, "--no-drafts", "--ignore-eos", "--max-tokens")
            found[f"{weights} decode"] = run(*timed, NEW_TOKENS)["tokens_per_s"]
            found[f"{weights} prompt"] = run(*timed, 1, "--prompt-tokens", PROMPT_TOKENS)["prompt_tokens_per_s"]
        return found

    theirs, ours = around(peers, rates)
    if run("--max-tokens", NEW_TOKENS)["tokens"] != theirs["tokens"]:
        sys.exit("the greedy tokens differ from those of transformers")
    print("| Weights | Runner | Prompt tokens/s | New tokens/s |\n|---|---|--:|--:|")
    for weights in FORMATS:
        for peer in ("torch", "llama.cpp"):
            if rate := theirs.get(f"{peer} {weights}"):
                print(f"| {weights} | {peer} | {rate['prompt_tokens_per_s']:.0f} | {rate['tokens_per_s']:.1f} |")
        print(f"| {weights} | einloom | {ours[f'{weights} prompt']:.0f} | {ours[f'{weights} decode']:.1f} |")


def print_times(name: str, theirs: Report, ours: float) -> None:
    torch, onnx = theirs["torch_ms"], theirs["onnxruntime_ms"]
    print("| Model | torch (ms) | ONNX Runtime (ms) | einloom (ms) | Ratio |\n|---|--:|--:|--:|--:|")
    print(f"| {name} | {torch:.1f} | {onnx:.1f} | {ours:.1f} | {min(torch, onnx) / ours:.2f}x |")


def embed(einloom: Runner, peers: Runner) -> None:
    def run() -> Report:
        return einloom("--model", "sentence-transformers/all-MiniLM-L6-v2", "--repeat", 15, *SENTENCES)

    theirs, ours = around(peers, lambda: {"ms": run()["median_ms"]})
    np.testing.assert_allclose(run()["embeddings"], theirs["embeddings"], rtol=0, atol=1e-4)
    print_times("MiniLM", theirs, ours["ms"])


def classify(einloom: Runner, peers: Runner) -> None:
    with tempfile.TemporaryDirectory() as folder:
        image = Path(folder) / "noise.ppm"
        image.write_bytes(f"P6 {SIDE} {SIDE} 255\n".encode() + np.random.default_rng(0).bytes(3 * SIDE * SIDE))
        flags = ("--model", "microsoft/resnet-50", "--repeat", 15, image)
        theirs, ours = around(peers, lambda: {"ms": einloom(*flags)["median_ms"]})
    print_times("ResNet-50", theirs, ours["ms"])


def main() -> None:
    tasks = {task.__name__: task for task in (generate, embed, classify)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="*", default=list(tasks))
    parser.add_argument("--einloom", default="target/release/einloom")
    parser.add_argument("--llama-bin", help="the folder of llama-bench and llama-quantize")
    options = parser.parse_args()
    llama = ("--llama-bin", options.llama_bin) if options.llama_bin else ()
    for name in options.tasks:
        einloom = partial(reported, options.einloom, name, "--json")
        tasks[name](einloom, partial(reported, sys.executable, Path(__file__).with_name("models.py"), name, *llama))
        print(flush=True)


if __name__ == "__main__":
    main()
