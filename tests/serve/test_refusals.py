"""What cannot be followed is refused by name, and so is whoever may not ask."""

import os
import subprocess
from typing import Any

import openai
import pytest

from running import BERT, FIXTURES, GPT2, LLAMA, Server, serving, user

CHAT, COMPLETIONS, EMBEDDINGS = "/v1/chat/completions", "/v1/completions", "/v1/embeddings"
SOUND = {CHAT: {"messages": user("a"), "max_tokens": 1}, COMPLETIONS: {"prompt": "a"}, EMBEDDINGS: {"input": "a"}}
TOOLS = [{"type": "function", "function": {"name": "f"}}]
CALL = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}


def schema(schema: Any) -> Any:
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "s", "schema": schema}}}


@pytest.mark.parametrize(
    ("path", "change", "cause"),
    [
        (CHAT, {"reasoning_effort": "low"}, "`reasoning_effort`: it is not supported"),
        (CHAT, {"store": True}, "`store`: only false"),
        (CHAT, {"temperature": 2.5}, "`temperature`: it must be from 0 to 2"),
        (CHAT, {"temperature": "hot"}, "`temperature`: invalid type"),
        (CHAT, {"n": 0}, "`n`"),
        (CHAT, {"n": 100}, "100 texts, but the server holds 80"),
        (CHAT, {"max_tokens": 0}, "`max_tokens`"),
        (CHAT, {"max_completion_tokens": 2}, "differs"),
        (CHAT, {"stop": [""]}, "`stop`"),
        (CHAT, {"top_logprobs": 2}, "needs `logprobs`"),
        (CHAT, {"logit_bias": {"a": 1}}, "`logit_bias`"),
        (CHAT, {"logit_bias": {"259": 1}}, "past the model's vocabulary"),
        (CHAT, {"stream_options": {"include_usage": True}}, "needs `stream`"),
        (CHAT, {"messages": []}, "`messages`"),
        (CHAT, {"messages": [{"role": "user"}]}, "`messages[0].content`"),
        (CHAT, {"messages": [{"role": "loom", "content": ""}]}, "`messages[0].role`"),
        (CHAT, {"messages": user([{"type": "image_url", "image_url": {}}])}, "`messages[0].content[0].type`"),
        (CHAT, {"model": LLAMA, "messages": user("a" * 300), "stream": True}, "context is 256"),
        (CHAT, {"model": LLAMA, "messages": user("a" * 20_000)}, "tokens in its first 4096 bytes"),
        (COMPLETIONS, {"model": LLAMA, "prompt": "a" * 20_000}, "tokens in its first 4096 bytes"),
        (CHAT, {"model": LLAMA, "messages": [{"role": "tool", "content": ""}]}, "there is no role tool"),
        (
            CHAT,
            {"model": LLAMA, "messages": [{"role": "assistant", "tool_calls": [CALL]}]},
            "no place for `tool_calls`",
        ),
        (CHAT, {"model": GPT2}, "no chat template"),
        (CHAT, {"model": BERT}, "cannot write text"),
        (CHAT, {"tool_choice": "required"}, "no `tools`"),
        (CHAT, {"tools": TOOLS, "tool_choice": {"type": "function", "function": {"name": "g"}}}, "no function `g`"),
        (CHAT, {"tools": TOOLS, **schema({})}, "beside `tools`"),
        (CHAT, schema({"type": "array", "uniqueItems": True}), "uniqueItems"),
        (CHAT, schema({"type": "integer", "minimum": 2, "maximum": 1}), "minimum"),
        (CHAT, schema({"$ref": "other.json"}), "other.json"),
        (CHAT, schema({"const": "a" * 2**18}), "at most 262144"),
        (CHAT, schema([]), "must be an object"),
        (COMPLETIONS, {"prompt": []}, "`prompt`"),
        (COMPLETIONS, {"prompt": [999]}, "token 999"),
        (COMPLETIONS, {"suffix": "b"}, "`suffix`"),
        (COMPLETIONS, {"best_of": 2}, "`best_of`"),
        (COMPLETIONS, {"echo": True, "logprobs": 1}, "`echo`"),
        (EMBEDDINGS, {"input": ["a", "a " * 999]}, "`input[1]`"),
        (EMBEDDINGS, {"input": [99999]}, "token 99999"),
        (EMBEDDINGS, {"input": ["a"] * 2049}, "at most 2048"),
        (EMBEDDINGS, {"dimensions": 3}, "`dimensions`"),
        (EMBEDDINGS, {"model": LLAMA}, "cannot embed"),
    ],
)
def test_an_option_that_is_not_followed_is_a_400(server: Server, path: str, change: Any, cause: str) -> None:
    status, body = server.ask(path, SOUND[path] | change)
    assert status == 400 and cause in body["error"]["message"], body


def test_nulls_and_labels_ask_for_nothing(server: Server) -> None:
    unset = dict.fromkeys(["audio", "model", "n", "tools", "tool_choice", "response_format", "seed", "logit_bias"])
    assert server.ask(CHAT, SOUND[CHAT] | unset | {"user": "me", "store": False})[0] == 200


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b'{"prompt": "\xff"}', b'{"prompt": ' + b"[" * 9999])
def test_a_body_must_be_a_json_object(server: Server, body: bytes) -> None:
    status, answer = server.ask(COMPLETIONS, body)
    assert (status, answer["error"]["type"]) == (400, "invalid_request_error")


def test_an_unknown_path_method_or_model_has_an_error_body(server: Server) -> None:
    answers = [server.ask("/v2"), server.ask(CHAT), server.ask(CHAT, SOUND[CHAT] | {"model": "absent"})]
    assert [(status, list(body)) for status, body in answers] == [(404, ["error"]), (405, ["error"]), (404, ["error"])]


def test_pages_of_other_sites_are_refused(server: Server) -> None:
    rebound = f"other.example:{server.port}"
    for headers, status in [
        ({"Origin": server.url}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": rebound, "Origin": f"http://{rebound}"}, 403),
        ({"Host": "localhost.other.example"}, 403),
        ({"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Dest": "script"}, 403),
    ]:
        assert server.ask(COMPLETIONS, SOUND[COMPLETIONS], **headers)[0] == status, headers
    assert server.url.startswith("http://127.0.0.1:")


def test_a_key_guards_all_but_the_page_and_health() -> None:
    with serving("--model", BERT, "--allow-host", "loom.example", EINLOOM_API_KEY="secret") as server:
        assert len(server.client("secret").models.list().data) == 1
        for wrong in ("secre", "secreT", "secrets"):
            with pytest.raises(openai.AuthenticationError):
                server.client(wrong).models.list()
        statuses = [
            server.open(path, Host="loom.example").status for path in ("/", "/health", "/metrics", "/v1/models")
        ]
        assert statuses == [200, 200, 401, 401]


def test_a_server_that_cannot_start_says_why(server: Server) -> None:
    for flags, cause in [
        (["--model", BERT, "--port", server.port], "cannot listen on port"),
        (["--model", BERT, "--port", 0, "--api-key", ""], "not empty"),
        (["--model", FIXTURES / "vit", "--port", 0], "only language models, sentence models and rerankers"),
    ]:
        done = subprocess.run([os.environ["EINLOOM_BINARY"], "serve", *map(str, flags)], capture_output=True, text=True)
        assert done.returncode == 1 and cause in done.stderr
