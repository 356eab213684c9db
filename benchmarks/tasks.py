"""Times transcribing, translating and reranking beside the fastest peer of each, all in f32.

    python tasks.py [--einloom BINARY] [transcribe] [translate] [rerank]

Both sides run in turn for some rounds, and the best of each counts. Times leave out loading and compiling. A peer gets
the size of batch that suits it best.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
import wave
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import ctranslate2
import jiwer
import numpy as np
import onnxruntime
import torch
import transformers
from faster_whisper import WhisperModel
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

from embedding import mixed_texts

THREADS, ROUNDS = len(os.sched_getaffinity(0)), 3
PROSE = Path(__file__).parents[1] / "tests/models/weaving.txt"
VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
T5, RERANKER = "google-t5/t5-small", "cross-encoder/ms-marco-MiniLM-L6-v2"
Report = dict[str, Any]
Einloom = Callable[..., Report]


def sentences() -> list[str]:
    return [f"{text.strip()}." for text in " ".join(PROSE.read_text().split()).split(".") if text.strip()]


def race(ours: Callable[[], Report], key: str, *peers: Callable[[], Any]) -> tuple[Report, Any, str]:
    """Our report, the peer's result, and the cells of both times and their ratio."""
    own, theirs = [], []
    for _ in range(ROUNDS):
        report = ours()
        own.append(report[key])
        for peer in peers:
            start = time.perf_counter()
            result = peer()
            theirs.append(1e3 * (time.perf_counter() - start))
    return report, result, f"{min(theirs):,.0f} | {min(own):,.0f} | {min(theirs) / min(own):.2f}x"


def converted(model: str, folder: Path, *files: str) -> str:
    target = str(folder / model.replace("/", "-"))
    return str(ctranslate2.converters.TransformersConverter(model, copy_files=list(files)).convert(target))


def speak(text: str, path: Path) -> Path:
    hf_hub_download(VOICE[0], f"{VOICE[1]}.json")
    with wave.open(str(path), "wb") as file:
        # Without noise, each run hears the same speech.
        plain = SynthesisConfig(noise_scale=0, noise_w_scale=0)
        PiperVoice.load(hf_hub_download(*VOICE)).synthesize_wav(text, file, plain)
    return path


def word_errors(said: str, heard: str) -> int:
    words = [" ".join("".join(it if it.isalnum() else " " for it in text.lower()).split()) for text in (said, heard)]
    counts = jiwer.process_words(*words)
    return int(counts.substitutions + counts.deletions + counts.insertions)


def transcribe(einloom: Einloom, folder: Path) -> Iterator[str]:
    yield "| Model | Seconds | Beams | faster-whisper (ms) | einloom (ms) | Ratio | Their wrong words | Ours |"
    texts = [" ".join(sentences()[:count]) for count in (2, 14)]
    recordings = [speak(text, folder / f"{len(text)}.wav") for text in texts]
    for size in ["tiny", "base"]:
        model = f"openai/whisper-{size}"
        peer = WhisperModel(converted(model, folder, "tokenizer.json"), compute_type="float32", cpu_threads=THREADS)
        for index, beams in [(0, 1), (0, 5), (1, 1)]:
            said, path = texts[index], recordings[index]
            options = {"beam_size": beams, "temperature": 0, "condition_on_previous_text": False, "language": "en"}

            def theirs(peer: Any = peer, path: Path = path, options: Report = options) -> str:
                return "".join(segment.text for segment in peer.transcribe(str(path), **options)[0])

            ours = partial(einloom, "transcribe", model, "--language", "en", "--timestamps", "--beams", beams, path)
            report, heard, times = race(ours, "run_ms", theirs)
            errors = f"{word_errors(said, heard)} | {word_errors(said, report['text'])}"
            yield f"| {size} | {report['seconds']:.0f} | {beams} | {times} | {errors} |"


def translate(einloom: Einloom, folder: Path) -> Iterator[str]:
    yield "| Sentences | Beams | CTranslate2 (ms) | einloom (ms) | Ratio | Same text |"
    tokenizer = transformers.AutoTokenizer.from_pretrained(T5)
    peer = ctranslate2.Translator(converted(T5, folder), compute_type="float32", intra_threads=THREADS)
    for count, beams in [(1, 1), (1, 4), (24, 1), (24, 4)]:
        texts = [f"translate English to German: {text}" for text in sentences()[:count]]
        pieces = [tokenizer.convert_ids_to_tokens(tokenizer.encode(text)) for text in texts]
        sizes = [8, count] if count > 1 else [1]
        peers = [partial(peer.translate_batch, pieces, beam_size=beams, max_batch_size=size) for size in sizes]
        ours = partial(einloom, "translate", T5, "--repeat", 1, "--beams", beams, *texts)
        report, results, times = race(ours, "median_ms", *peers)
        theirs = [tokenizer.convert_tokens_to_ids([*result.hypotheses[0], "</s>"]) for result in results]
        yield f"| {len(texts)} | {beams} | {times} | {sum(map(list.__eq__, theirs, report['tokens']))} |"


def rerank(einloom: Einloom, folder: Path) -> Iterator[str]:
    yield "| Passages | ONNX Runtime (ms) | einloom (ms) | Ratio | Greatest difference |"
    query, names = "How is a name bound in a class body?", ["input_ids", "attention_mask", "token_type_ids"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(RERANKER)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(RERANKER)
    example = tokenizer([query] * 2, sentences()[:2], padding=True, return_tensors="pt")
    axes, path = {name: {0: "batch", 1: "steps"} for name in names}, folder / "reranker.onnx"
    torch.onnx.export(model, tuple(map(example.get, names)), path, input_names=names, dynamic_axes=axes, dynamo=False)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(path, settings)

    def score(feeds: list[Report]) -> Any:
        return np.concatenate([session.run(None, feed)[0][:, 0] for feed in feeds])

    for count in [1, 20, 300]:
        passages = sorted(mixed_texts()[:count], key=lambda text: len(tokenizer.encode(text)))
        encode = partial(tokenizer, padding=True, return_tensors="np")
        batches = [[passages[at : at + size] for at in range(0, count, size)] for size in [1, 4, 16]]
        peers = [partial(score, [dict(encode([query] * len(it), it)) for it in each]) for each in batches]
        ours = partial(einloom, "rerank", RERANKER, "--repeat", 1, "--query", query, "--", *passages)
        report, scores, times = race(ours, "median_ms", *peers)
        yield f"| {count} | {times} | {np.abs(scores - report['scores']).max():.0e} |"


def main() -> None:
    tasks = {task.__name__: task for task in [transcribe, translate, rerank]}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--einloom", default="target/release/einloom")
    parser.add_argument("tasks", nargs="*", default=list(tasks))
    arguments = parser.parse_args()

    def einloom(command: str, model: str, *flags: object) -> Report:
        line = [arguments.einloom, command, "--json", "--model", model, *map(str, flags)]
        return dict(json.loads(subprocess.check_output(line)))

    with tempfile.TemporaryDirectory() as folder:
        for task in arguments.tasks:
            for row in tasks[task](einloom, Path(folder)):
                print(row, flush=True)


if __name__ == "__main__":
    main()
