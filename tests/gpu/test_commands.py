"""Whole commands on a GPU. EINLOOM_BINARY names a binary with the features `wgpu` and `hub`.

With EINLOOM_DEVICE=cuda, and that feature, they run on CUDA instead.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "models"))
import inputs

GPU = os.environ.get("EINLOOM_DEVICE", "wgpu")


def einloom(device, *arguments):
    line = [os.environ["EINLOOM_BINARY"], *map(str, arguments), "--json", "--device", device]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_training_reaches_the_processors_accuracy(tmp_path):
    # The default recipe takes ten minutes in software.
    recipe = ["--steps", 200, "--batch-size", 32, "--lr", 0.01, "--warm-up", 20, "--schedule", "cosine"]
    found, expected = (einloom(device, "train", *recipe, "--out", tmp_path / device) for device in (GPU, "cpu"))
    assert found["test_accuracy"] > 0.95
    # Rounding flips ReLUs and pooling ties, so the runs drift apart: by up to two of the 359 digits.
    assert found["test_accuracy"] == pytest.approx(expected["test_accuracy"], abs=2.5 / 359)


def test_gpt2_writes_the_first_tokens_of_transformers():
    answer = einloom(GPU, "generate", "--model", inputs.GPT2, "--prompt", inputs.PROMPT, "--max-tokens", 4)
    assert answer["tokens"] == json.loads(inputs.EXPECTED.read_text())[inputs.GPT2]["tokens"][:4]
