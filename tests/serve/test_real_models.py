"""Real models through the official client, against what transformers answered."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import pydantic
import pytest
from openai import BadRequestError, OpenAI

from running import serving, user

sys.path.append(str(Path(__file__).parents[1] / "models"))
import inputs

EXPECTED = json.loads(inputs.EXPECTED.read_text())


class Capital(pydantic.BaseModel):
    city: Literal["London", "Paris", "Rome"]


@pytest.fixture(scope="module")
def real() -> Iterator[OpenAI]:
    with serving(
        "--model", inputs.SMOLLM, "--model", inputs.MINILM, "--weights", "f32", "--cache-tokens", 256
    ) as server:
        yield server.client()


def test_a_reply_is_that_of_transformers(real: OpenAI) -> None:
    messages = user(inputs.QUESTIONS[0])
    answer = real.chat.completions.create(
        model=inputs.SMOLLM, messages=messages, temperature=0, max_tokens=inputs.REPLY_TOKENS
    )
    assert answer.choices[0].message.content == EXPECTED[inputs.SMOLLM]["replies"][0]["text"]


def test_a_schema_leaves_the_model_its_answer(real: OpenAI) -> None:
    messages = user("What is the capital of France? Answer in JSON.")
    answer = real.chat.completions.parse(model=inputs.SMOLLM, messages=messages, temperature=0, response_format=Capital)
    assert answer.choices[0].message.parsed == Capital(city="Paris")


def test_a_template_that_ignores_tools_refuses_them(real: OpenAI) -> None:
    tools = [{"type": "function", "function": {"name": "time"}}]
    with pytest.raises(BadRequestError, match="no place for them"):
        real.chat.completions.create(model=inputs.SMOLLM, messages=user("When?"), tools=tools)


def test_embeddings_are_those_of_transformers(real: OpenAI) -> None:
    answer = real.embeddings.create(model=inputs.MINILM, input=inputs.SENTENCES, encoding_format="float")
    assert [entry.embedding for entry in answer.data] == [
        pytest.approx(row, abs=1e-4) for row in EXPECTED[inputs.MINILM]
    ]
