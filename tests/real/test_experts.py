"""Runs a real mixture of experts with the `einloom` binary, beside transformers. It downloads 2.7 GB at first.

The variable EINLOOM_BINARY names the binary, which needs the feature `hub`.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest
import torch
import transformers

GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
TEXT = (Path(__file__).parents[1] / "models/weaving.txt").read_text()[:600]
NEW_TOKENS = 32


def einloom(command, *arguments):
    line = [os.environ["EINLOOM_BINARY"], command, "--json", "--model", GRANITE, *map(str, arguments)]
    done = subprocess.run(line, input=TEXT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def model():
    return transformers.AutoModelForCausalLM.from_pretrained(GRANITE, dtype=torch.float32).requires_grad_(False)


@pytest.fixture(scope="module")
def tokens():
    return transformers.AutoTokenizer.from_pretrained(GRANITE)(TEXT, return_tensors="pt").input_ids


@pytest.fixture(scope="module")
def losses(model, tokens):
    return torch.nn.functional.cross_entropy(model(tokens).logits[0, :-1], tokens[0, 1:], reduction="none")


def test_greedy_tokens_are_those_of_transformers(model, tokens):
    expected = model.generate(tokens, do_sample=False, max_new_tokens=NEW_TOKENS)[0, tokens.shape[1] :]
    assert einloom("generate", "--prompt", TEXT, "--max-tokens", NEW_TOKENS)["tokens"] == expected.tolist()


def test_a_late_prediction_is_that_of_transformers(losses):
    last = len(losses) - 1
    found = einloom("perplexity", "--positions", f"{last}..{last + 1}", "-")["loss"]
    assert found == pytest.approx(losses[last].item(), abs=1e-4)


@pytest.mark.parametrize(("weights", "tolerance"), [("f32", 1e-4), ("int8", 0.02), ("int4", 0.25)])
def test_the_mean_loss_is_near_that_of_transformers(losses, weights, tolerance):
    assert einloom("perplexity", "--weights", weights, "-")["loss"] == pytest.approx(
        losses.mean().item(), abs=tolerance
    )
