"""How far each format of weights moves a model's predictions from those in f32, in einloom and in llama.cpp.

    python divergence.py --llama-bin DIRECTORY --gguf F32_FILE [--einloom BINARY] [--tokens N]

F32_FILE is what llama.cpp's `convert_hf_to_gguf.py --outtype f32` makes of the model, and both runners read it. Each is
held to its own predictions in f32, on the same tokens of prose, code and licences. llama.cpp keeps its predictions in a
temporary file: 2 GB for 20,000 tokens of a vocabulary of 49,152.
"""

import argparse
import json
import math
import os
import pydoc_data.topics
import re
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np

WINDOW = 512
# llama-perplexity scores the second half of a window, short of its last position.
SCORED = range(WINDOW // 2, WINDOW - 1)
FORMATS = {"int8": "Q8_0", "int4": "Q4_0"}
# More than any of the three sorts of text takes, so that there is enough of them.
LETTERS_PER_TOKEN = 6
# The letters of one sort before the next has its turn: a few windows.
PASSAGE = 6000


def output(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace")
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def varied_text(tokens: int) -> str:
    """Passages by turns from Python's manual, its library and Debian's licences, in ASCII."""
    library, licences = Path(sysconfig.get_path("stdlib")), Path("/usr/share/common-licenses")
    sorts = [
        "\n".join(pydoc_data.topics.topics.values()),
        "\n".join((library / f"{name}.py").read_text() for name in ("heapq", "argparse", "fractions", "tarfile")),
        "\n".join(path.read_text() for path in sorted(licences.iterdir()) if not path.is_symlink()),
    ]
    starts = range(0, tokens * LETTERS_PER_TOKEN // len(sorts), PASSAGE)
    text = "\n\n".join(sort[start : start + PASSAGE] for start in starts for sort in sorts)
    return re.sub(r"[^\n -~]", "", text).strip()


def text_of(logits: Path, gguf_file: Path) -> str:
    """The text of the tokens at the head of llama.cpp's file of predictions, which are those that it read."""
    import gguf
    from tokenizers.decoders import ByteLevel

    window, _, windows = np.fromfile(logits, "<i4", count=3, offset=len("_logits_"))
    tokens = np.fromfile(logits, "<i4", count=window * windows, offset=len("_logits_") + 12)
    vocabulary = gguf.GGUFReader(gguf_file).fields["tokenizer.ggml.tokens"].contents()
    text: str = ByteLevel().decode([vocabulary[token] for token in tokens])
    return text


def number_after(label: str, report: str) -> float:
    found = re.search(rf"{label}\s*:\s*(\S+)", report)
    return float(found[1]) if found else sys.exit(f"llama-perplexity gave no `{label}`:\n{report[-2000:]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--einloom", default="target/release/einloom")
    parser.add_argument(
        "--llama-bin", type=Path, required=True, help="the folder of llama-perplexity and llama-quantize"
    )
    parser.add_argument("--gguf", type=Path, required=True, help="of a byte-level model that adds no start token")
    parser.add_argument("--tokens", type=int, default=20_000, help="the least to score")
    options = parser.parse_args()
    windows = math.ceil(options.tokens / len(SCORED))

    with tempfile.TemporaryDirectory() as folder:
        text, logits = Path(folder, "text.txt"), Path(folder, "logits")
        llama = (options.llama_bin / "llama-perplexity", "--ctx-size", WINDOW, "--kl-divergence-base", logits)
        llama_flags = ("--batch-size", WINDOW, "--threads", len(os.sched_getaffinity(0)), "--no-escape")
        text.write_text(varied_text(max(windows, 2) * WINDOW))
        output(*llama, *llama_flags, "--model", options.gguf, "--file", text, "--chunks", windows)
        text.write_text(text_of(logits, options.gguf))

        print("| Weights | Runner | KL divergence | Perplexity |\n|---|---|--:|--:|")
        for ours, theirs in FORMATS.items():
            quantized = Path(folder, f"{theirs}.gguf")
            output(options.llama_bin / "llama-quantize", options.gguf, quantized, theirs)
            report = output(*llama, *llama_flags, "--model", quantized, "--kl-divergence")
            divergence, perplexity = number_after(r"Mean\s+KLD", report), number_after(r"Mean PPL\(Q\)", report)
            print(f"| {theirs} | llama.cpp | {divergence:.5f} | {perplexity:.3f} |", flush=True)

            flags = ("--context", WINDOW, "--positions", f"{SCORED.start}..{SCORED.stop}", "--against", "f32", "--json")
            found = json.loads(
                output(options.einloom, "perplexity", text, "--model", options.gguf, "--weights", ours, *flags)
            )
            if found["predicted_tokens"] != windows * len(SCORED):
                sys.exit(f"einloom scored {found['predicted_tokens']} tokens, not {windows * len(SCORED)}")
            print(f"| {ours} | einloom | {found['kl_divergence']:.5f} | {found['perplexity']:.3f} |", flush=True)
    print(f"\nOver {windows * len(SCORED):,} tokens.")


if __name__ == "__main__":
    main()
