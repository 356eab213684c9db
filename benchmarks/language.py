"""Times a language model on einloom beside llama.cpp, in each format: prompts, decoding, and an edit of a text.

    python language.py --llama-bin DIRECTORY --gguf 'smol-{}.gguf' [--model ID] [FORMAT...]

models.py opens with how to build llama.cpp. Its files come from its convert_hf_to_gguf.py and llama-quantize, with F32,
BF16, Q8_0 and Q4_0 in place of the braces. The two take turns, and each counts its best rate. llama.cpp has flash
attention on, which is quicker in every case, and does the edit with and without its own guesses from the context.
"""

import argparse
import json
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

from models import NEW_TOKENS, PROMPT, THREADS, median_ms, require_vectors

FORMATS = {"f32": "F32", "bf16": "BF16", "int8": "Q8_0", "int4": "Q4_0"}
EDITED = (Path(__file__).parents[1] / "tests/models/weaving.txt").read_text()[:1200]
EDIT_TOKENS = 200


def reported(*command: object) -> Any:
    return json.loads(subprocess.run(list(map(str, command)), check=True, capture_output=True).stdout)


def bandwidth() -> float:
    """The most bytes that these cores read in a second."""
    matrix, vector = torch.ones(1 << 16, 1 << 12), torch.ones(1 << 12)
    return 1e3 * matrix.nbytes / min(median_ms(matrix.sum), median_ms(lambda: matrix @ vector))


def edit_prompt(model: str) -> str:
    """The reply is started, since so small a model might otherwise do something else."""
    request = [{"role": "user", "content": f"Correct any spelling mistakes, and change nothing else:\n\n{EDITED}"}]
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    opening = tokenizer.apply_chat_template(request, add_generation_prompt=True, tokenize=False)
    return f"{opening}{' '.join(EDITED.split()[:6])}"


def llama_bench(binaries: str, file: str, prompt: int, new: int) -> float:
    flags = f"-p {prompt} -n {new} -t {THREADS} -fa 1 -r {1 if prompt > 1000 else 4} -o json --no-warmup"
    return float(max(max(it["samples_ts"]) for it in reported(f"{binaries}/llama-bench", "-m", file, *flags.split())))


def llama_server(binaries: str, file: str, prompt: str, guesses: str) -> float:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = f"--port {port} -t {THREADS} -np 1 -c 2048 --spec-type {guesses}"
    body = {"prompt": prompt, "n_predict": EDIT_TOKENS, "temperature": 0, "ignore_eos": True}
    command = [f"{binaries}/llama-server", "-m", file, *flags.split()]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                try:
                    reply = urllib.request.urlopen(f"http://127.0.0.1:{port}/completion", json.dumps(body).encode())
                    return float(json.load(reply)["timings"]["predicted_per_second"])
                except OSError:
                    time.sleep(0.2)
        finally:
            server.terminate()
    raise RuntimeError(f"{command} failed")


def cases(options: argparse.Namespace, weights: str) -> dict[str, tuple[Callable[[], float], Callable[[], float]]]:
    """For each case, what gives einloom's rate, and llama.cpp's."""
    file, edit = options.gguf.format(FORMATS[weights]), edit_prompt(options.model)
    bench = partial(llama_bench, options.llama_bin, file)
    server = partial(llama_server, options.llama_bin, file, edit)

    def ours(key: str, prompt: str, flags: str) -> float:
        fixed = ["--json", "--ignore-eos", "--temperature", 0, "--model", options.model, "--weights", weights]
        return float(reported(options.einloom, "generate", *fixed, "--prompt", prompt, *flags.split())[key])

    read = partial(ours, "prompt_tokens_per_s", PROMPT)
    return {
        "prompt of 128": (partial(read, "--max-tokens 1 --prompt-tokens 128 --repeat 4"), partial(bench, 128, 0)),
        "prompt of 2000": (partial(read, "--max-tokens 1 --prompt-tokens 2000"), partial(bench, 2000, 0)),
        "decoding": (
            partial(ours, "tokens_per_s", PROMPT, f"--max-tokens {NEW_TOKENS} --no-drafts --repeat 4"),
            partial(bench, 0, NEW_TOKENS),
        ),
        "edit": (partial(ours, "tokens_per_s", edit, f"--max-tokens {EDIT_TOKENS}"), partial(server, "none")),
        "edit, both guessing": (
            partial(ours, "tokens_per_s", edit, f"--max-tokens {EDIT_TOKENS}"),
            partial(server, "ngram-simple"),
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("formats", nargs="*", default=list(FORMATS))
    parser.add_argument("--einloom", default="target/release/einloom")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--llama-bin", required=True, help="the folder of llama-bench and llama-server")
    parser.add_argument("--gguf", required=True, help="the model's files, with {} for the format")
    parser.add_argument("--only", action="append", help="run the cases whose names contain this; it may be repeated")
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    require_vectors(options.llama_bin)
    print(f"Memory delivers {bandwidth() / 1e9:.1f} GB/s.\n")
    print("| Weights | Case | llama.cpp | einloom | Ratio |\n|---|---|--:|--:|--:|")
    for weights in options.formats:
        for name, runners in cases(options, weights).items():
            if any(part in name for part in options.only or [name]):
                rounds = [[run() for run in runners] for _ in range(options.rounds)]
                ours, theirs = map(max, zip(*rounds, strict=True))
                print(f"| {weights} | {name} | {theirs:.0f} | {ours:.0f} | {ours / theirs:.2f}x |", flush=True)


if __name__ == "__main__":
    main()
