"""Replies in JSON, and calls of tools. The model writes noise, so whatever has a form has it from the grammar."""

import json
from typing import Any, Literal

import openai
import pydantic
import pytest
from openai import OpenAI

from running import SCRIPT, tokens, user


class Place(pydantic.BaseModel):
    city: Literal["Oslo", "Lima"]


class Trip(pydantic.BaseModel):
    stops: list[Place] = pydantic.Field(min_length=1, max_length=3)
    days: int = pydantic.Field(ge=1, le=30)
    note: str = pydantic.Field(max_length=8)


def tool(name: str, **fields: Any) -> Any:
    return {"type": "function", "function": {"name": name, **fields}}


TOOLS = [tool("weather", description="At a place", parameters=Place.model_json_schema()), tool("time")]


def calls(message: Any) -> list[tuple[str, Any]]:
    return [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls or []]


def test_a_reply_fits_its_schema(client: OpenAI, model: str) -> None:
    answer = client.chat.completions.parse(
        model=model, messages=user("go"), response_format=Trip, n=4, seed=0, temperature=2, max_tokens=600
    )
    assert all(isinstance(choice.message.parsed, Trip) and choice.finish_reason == "stop" for choice in answer.choices)
    assert len({choice.message.content for choice in answer.choices}) == 4


def test_a_long_chain_of_references_is_followed(client: OpenAI, model: str) -> None:
    links = {str(link): {"$ref": f"#/$defs/{link + 1}"} for link in range(5000)} | {"5000": {"const": 7}}
    form = {"type": "json_schema", "json_schema": {"name": "chain", "schema": {"$ref": "#/$defs/0", "$defs": links}}}
    answer = client.chat.completions.create(model=model, messages=user("go"), response_format=form, max_tokens=9)
    assert answer.choices[0].message.content == "7"


def test_a_json_object_is_one(client: OpenAI, model: str) -> None:
    closing = {str(token): 100 for token in tokens("}")}
    answer = client.chat.completions.create(
        model=model, messages=user("greet"), response_format={"type": "json_object"}, logit_bias=closing, max_tokens=99
    )
    assert json.loads(answer.choices[0].message.content) == {}


@pytest.mark.parametrize(
    ("cue", "options", "content", "expected"),
    [
        ("tagged", {}, "Asking.", [("weather", {"city": "Oslo"}), ("time", {})]),
        ("tagged", {"parallel_tool_calls": False}, "Asking.", [("weather", {"city": "Oslo"})]),
        ("tagged", {"tool_choice": "none"}, SCRIPT["tagged"], []),
        ("bare", {"tool_choice": "auto"}, None, [("weather", {"city": "Lima"})]),
        ("greet", {}, SCRIPT["greet"], []),
    ],
)
@pytest.mark.parametrize("strict", [False, True])
def test_calls_are_found_in_a_reply(
    client: OpenAI, model: str, cue: str, options: Any, content: str | None, expected: Any, strict: bool
) -> None:
    tools = [tool(**it["function"], strict=strict) for it in TOOLS]
    request = {"model": model, "messages": user(cue), "tools": tools, "max_tokens": 200, **options}
    with client.chat.completions.stream(**request) as stream:
        streamed = stream.get_final_completion()
    for answer in (client.chat.completions.create(**request), streamed):
        (choice,) = answer.choices
        assert (choice.message.content or None, calls(choice.message)) == (content, expected)
        assert choice.finish_reason == ("tool_calls" if expected else "stop")


def test_a_strict_tool_gets_only_arguments_that_fit(client: OpenAI, model: str) -> None:
    def arguments(offered: Any) -> Any:
        request = {"messages": user("wrong"), "tools": [offered], "seed": 0, "max_tokens": 200}
        return calls(client.chat.completions.create(model=model, **request).choices[0].message)[0][1]

    assert arguments(TOOLS[0]) == {"town": 5}
    assert arguments(openai.pydantic_function_tool(Place, name="weather")) in ({"city": "Oslo"}, {"city": "Lima"})


@pytest.mark.parametrize(("choice", "names"), [("required", {"trip", "time"}), (tool("trip"), {"trip"})])
def test_a_call_can_be_required(client: OpenAI, model: str, choice: Any, names: set[str]) -> None:
    tools = [openai.pydantic_function_tool(Trip, name="trip"), TOOLS[1]]
    answer = client.chat.completions.create(
        model=model, messages=user("greet"), tools=tools, tool_choice=choice, n=4, seed=0, max_tokens=600
    )
    for made in answer.choices:
        ((name, arguments),) = calls(made.message)
        assert name in names and made.finish_reason == "tool_calls"
        assert Trip.model_validate(arguments) if name == "trip" else arguments == {}


def test_calls_and_their_results_go_back_through_the_template(client: OpenAI, model: str) -> None:
    called = client.chat.completions.create(model=model, messages=user("bare"), tools=TOOLS).choices[0].message
    result = {"role": "tool", "tool_call_id": called.tool_calls[0].id, "content": "greet"}
    answer = client.chat.completions.create(model=model, messages=[*user("bare"), called, result])
    call = json.dumps({"name": "weather", "arguments": {"city": "Lima"}})
    prompt = f"<s>user: bare</s><s>assistant: {call}</s><s>tool: greet</s><s>assistant:"
    assert (answer.usage.prompt_tokens, answer.choices[0].message.content) == (len(tokens(prompt)), SCRIPT["greet"])
