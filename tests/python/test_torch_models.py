"""Whole models, each as one graph with no op left to PyTorch, against eager mode.

The pretrained ones are downloaded, and run only with EINLOOM_TEST_TORCH=all.
"""

import copy
import os
from typing import Any

import pytest
import torch
import transformers

pytestmark = pytest.mark.filterwarnings("error::einloom.torch.FallbackWarning")
pretrained = pytest.mark.skipif(os.environ.get("EINLOOM_TEST_TORCH") != "all", reason="needs EINLOOM_TEST_TORCH=all")


@pytest.fixture(autouse=True)
def fresh_compiler() -> None:
    torch.manual_seed(0)
    torch.compiler.reset()


def assert_near(actual: torch.Tensor, expected: torch.Tensor) -> None:
    assert (actual - expected).double().norm() <= 2e-5 * expected.double().norm()


def check_inference(model: torch.nn.Module, **inputs: Any) -> None:
    with torch.no_grad():
        compiled = torch.compile(model.eval(), backend="einloom", fullgraph=True)
        assert_near(compiled(**inputs).logits, model(**inputs).logits)


def check_training(model: torch.nn.Module, **inputs: Any) -> None:
    twin = copy.deepcopy(model.train())
    losses = torch.compile(model, backend="einloom", fullgraph=True)(**inputs).loss, twin(**inputs).loss
    assert_near(*losses)
    sum(losses).backward()
    for ours, theirs in zip(model.parameters(), twin.parameters(), strict=True):
        assert_near(ours.grad, theirs.grad)
    for ours, theirs in zip(model.buffers(), twin.buffers(), strict=True):
        assert_near(ours, theirs)


def test_a_small_gpt2() -> None:
    sizes = {"vocab_size": 50, "n_positions": 16, "n_embd": 16, "n_layer": 1, "n_head": 2}
    config = transformers.GPT2Config(**sizes, resid_pdrop=0, embd_pdrop=0, attn_pdrop=0)
    model, tokens = transformers.GPT2LMHeadModel(config), torch.randint(50, (2, 9))
    model.loss_type = "ForCausalLM"
    check_inference(model, input_ids=tokens, attention_mask=(torch.arange(9) < torch.tensor([[9], [5]])).long())
    check_training(model, input_ids=tokens, labels=tokens)


def test_a_small_resnet() -> None:
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1], num_labels=3)
    model, images = transformers.ResNetForImageClassification(config), torch.randn(4, 3, 32, 32)
    check_inference(model, pixel_values=images)
    check_training(model, pixel_values=images, labels=torch.randint(3, (4,)))


@pretrained
def test_gpt2() -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained("openai-community/gpt2")
    check_inference(model, input_ids=torch.randint(model.config.vocab_size, (1, 32)))


@pretrained
def test_resnet50() -> None:
    model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    check_inference(model, pixel_values=torch.randn(1, 3, 224, 224))
