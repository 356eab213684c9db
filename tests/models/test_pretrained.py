"""Runs real models with the `einloom` binary, against what transformers answered. It downloads 1.4 GB at first.

The variable EINLOOM_BINARY names the binary, which needs the feature `hub`.
"""

import json
import math
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest

import inputs

EXPECTED = json.loads(inputs.EXPECTED.read_text())
TOLERANCE = 1e-4


def einloom(command: str, model: str, *arguments: object, stdin: str = "") -> Any:
    line = [os.environ["EINLOOM_BINARY"], command, "--json", "--model", model, *map(str, arguments)]
    done = subprocess.run(line, input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def words(answer: dict[str, Any]) -> tuple[list[int], str]:
    return answer["tokens"], answer["text"]


@pytest.mark.parametrize("model", [inputs.SMOLLM, inputs.GPT2])
def test_greedy_tokens_are_those_of_transformers(model: str) -> None:
    assert words(einloom("generate", model, "--prompt", inputs.PROMPT, "--max-tokens", 64)) == words(EXPECTED[model])


def test_a_conversation_is_that_of_transformers() -> None:
    answer = einloom("chat", inputs.SMOLLM, "--max-tokens", inputs.REPLY_TOKENS, stdin="\n".join(inputs.QUESTIONS))
    assert list(map(words, answer["replies"])) == list(map(words, EXPECTED[inputs.SMOLLM]["replies"]))


@pytest.mark.parametrize("model", [inputs.SMOLLM, inputs.GPT2])
@pytest.mark.parametrize(("weights", "share"), [("f32", TOLERANCE), ("bf16", 0.02), ("int8", 0.02), ("int4", 0.25)])
def test_perplexity_is_near_that_of_transformers(model: str, weights: str, share: float) -> None:
    answer = einloom("perplexity", model, "--weights", weights, "--context", inputs.WINDOW, inputs.TEXT)
    assert answer["perplexity"] == pytest.approx(math.exp(EXPECTED[model]["loss"]), rel=share)


def test_embeddings_are_those_of_transformers() -> None:
    embeddings = einloom("embed", inputs.MINILM, *inputs.SENTENCES)["embeddings"]
    assert embeddings == [pytest.approx(row, abs=TOLERANCE) for row in EXPECTED[inputs.MINILM]]


@pytest.mark.skipif(sys.platform != "linux", reason="the unit of the peak size differs")
def test_batches_of_many_lengths_share_the_weights(tmp_path: Path) -> None:
    texts = tmp_path / "texts.txt"
    texts.write_text("".join(("warp " * words + "\n") * 32 for words in range(40)))
    line = [os.environ["EINLOOM_BINARY"], "embed", "--model", inputs.MINILM, "--file", str(texts)]
    _, status, usage = os.wait4(subprocess.Popen(line, stdout=subprocess.DEVNULL).pid, 0)
    assert status == 0
    assert usage.ru_maxrss * 1024 < 250e6


@pytest.mark.parametrize("model", [inputs.RESNET, inputs.VIT])
def test_logits_are_those_of_transformers(model: str, tmp_path: Path) -> None:
    answer = einloom("classify", model, inputs.write_image(tmp_path))
    assert answer["logits"] == [pytest.approx(EXPECTED[model]["logits"], abs=TOLERANCE)]
    assert answer["labels"] == [EXPECTED[model]["label"]]
