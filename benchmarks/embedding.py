"""Times MiniLM in int8 beside ONNX Runtime's quantised file, and holds both to the model in f32.

    python embedding.py [--einloom BINARY]

The 2,000 texts are runs of 3 to 150 words from Python's own documentation, most of them short. Both sides sort them by
length, and ONNX Runtime takes the size of batch that suits it best. Times leave out loading and tokenising.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

MODEL, EXPORT = "sentence-transformers/all-MiniLM-L6-v2", "Xenova/all-MiniLM-L6-v2"
SENTENCES = [f"Sentence {n} tells of a loom that weaves cloth from many threads at once." for n in range(32)]
MAX_TOKENS = 256

Vectors = NDArray[np.float64]


def mixed_texts() -> list[str]:
    words, random = " ".join(topics.values()).split(), np.random.default_rng(0)
    lengths = random.lognormal(3, 0.8, 2000).clip(3, 150).astype(int)
    starts = random.integers(len(words) - 150, size=len(lengths))
    return [" ".join(words[start : start + length]) for start, length in zip(starts, lengths, strict=True)]


def onnx_runtime(texts: Sequence[str], batch: int, repeats: int) -> tuple[Vectors, float]:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(hf_hub_download(EXPORT, "onnx/model_quantized.onnx"), settings)
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_truncation(MAX_TOKENS)
    tokenizer.enable_padding()
    order = np.argsort([sum(tokenizer.encode(text).attention_mask) for text in texts])
    feeds = []
    for start in range(0, len(texts), batch):
        encoded = tokenizer.encode_batch([texts[text] for text in order[start : start + batch]])
        ids, mask = np.array([it.ids for it in encoded]), np.array([it.attention_mask for it in encoded])
        feeds.append({"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)})
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        sums = [np.einsum("bsf,bs->bf", session.run(None, it)[0], it["attention_mask"].astype("f")) for it in feeds]
        times.append(1e3 * (time.perf_counter() - began))
    vectors = np.concatenate(sums)[np.argsort(order)]
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True), float(np.median(times))


def einloom(binary: str, texts: Sequence[str], weights: str, repeats: int) -> tuple[Vectors, float, float]:
    """Also gives the peak of memory, in MB."""
    with tempfile.TemporaryDirectory() as folder:
        file, memory = Path(folder) / "texts", Path(folder) / "memory"
        file.write_text("\n".join(texts))
        flags = f"embed --json --truncate --model {MODEL} --weights {weights} --repeat {repeats} --file {file}"
        report = json.loads(subprocess.check_output(["time", "-f%M", "-o", memory, binary, *flags.split()]))
        return np.array(report["embeddings"]), report["median_ms"], int(memory.read_text()) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--einloom", default="target/release/einloom")
    binary = parser.parse_args().einloom
    print("| Texts | ONNX Runtime (ms) | einloom (ms) | Ratio | Their error | Ours | Our memory (MB) |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for texts, batches, repeats in [(SENTENCES, [32], 25), (mixed_texts(), [8, 32], 1)]:
        exact, _, _ = einloom(binary, texts, "f32", 1)
        theirs, their_ms = min((onnx_runtime(texts, batch, repeats) for batch in batches), key=lambda it: it[1])
        ours, our_ms, memory = einloom(binary, texts, "int8", repeats)
        errors = " | ".join(f"{np.linalg.norm(it - exact, axis=1).mean():.3f}" for it in (theirs, ours))
        print(f"| {len(texts)} | {their_ms:.1f} | {our_ms:.1f} | {their_ms / our_ms:.2f}x | {errors} | {memory:.0f} |")


if __name__ == "__main__":
    main()
