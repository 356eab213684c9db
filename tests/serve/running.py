"""Starts `einloom serve`, which the variable EINLOOM_BINARY names, and makes tiny models for it."""

import json
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from typing import Any

from openai import OpenAI
from tokenizers import Tokenizer

FIXTURES = Path(__file__).parents[2] / "crates/models/tests/models/fixtures"
BERT, GPT2, LLAMA = (str(FIXTURES / name) for name in ("bert", "gpt2", "llama"))
# Each byte is a token.
TOKENIZER = Tokenizer.from_file(f"{LLAMA}/tokenizer.json")
# How long anything is waited for, so that a fault fails a test and does not hang it.
PATIENCE = 120
# That of the scripted model.
CONTEXT = 32768

TEMPLATE = (
    "{% if tools %}<s>tools: {{ tools | tojson }}</s>{% endif %}"
    "{% for message in messages %}<s>{{ message.role }}: {{ message.content }}"
    "{% for call in message.tool_calls or [] %}{{ call.function | tojson }}{% endfor %}</s>{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant:{% endif %}"
)
MARKUP = '<img src="x" onerror="document.title=1"><script>document.title=2</script> & <b>é</b>'
# What the scripted model replies to each of these messages. To any other, it writes noise.
SCRIPT = {
    "greet": "Hello, wörld. Goodbye.",
    "markup": MARKUP,
    "tagged": 'Asking.\n<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>\n'
    '<tool_call>\n{"name": "time", "arguments": {}}\n</tool_call>',
    "bare": '{"name": "weather", "parameters": {"city": "Lima"}}',
    "wrong": '<tool_call>\n{"name": "weather", "arguments": {"town": 5}}\n</tool_call>',
}
# A request that lasts until its client leaves.
ENDLESS = {"prompt": "a", "max_tokens": 30000, "ignore_eos": True}


def tokens(text: str) -> list[int]:
    return TOKENIZER.encode(text, add_special_tokens=False).ids


def user(content: Any) -> list[Any]:
    return [{"role": "user", "content": content}]


def scripted_model(folder: Path) -> str:
    """The tiny Llama with a long context, a template that shows tools, and biases that make it follow the script."""
    shutil.copytree(LLAMA, folder, dirs_exist_ok=True)
    biases = []
    for cue, reply in SCRIPT.items():
        start, rest = tokens(f"{cue}</s><s>assistant:"), tokens(f"{reply}</s>")
        biases += [[start + rest[: count + 1], 1000.0] for count in range(len(rest))]
    config = json.loads((folder / "config.json").read_text()) | {"max_position_embeddings": CONTEXT}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": 2, "sequence_bias": biases}))
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    return str(folder)


def wait_until(holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not holds():
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.01)


@dataclass
class Server:
    process: "subprocess.Popen[str]"
    url: str

    @property
    def port(self) -> int:
        return int(self.url.rpartition(":")[2])

    def client(self, key: str = "none") -> OpenAI:
        """The official client, which also holds each answer to OpenAI's own types."""
        return OpenAI(
            base_url=f"{self.url}/v1", api_key=key, max_retries=0, timeout=PATIENCE, _strict_response_validation=True
        )

    def connect(self) -> socket.socket:
        return socket.create_connection(("127.0.0.1", self.port), PATIENCE)

    def send(self, path: str, body: Any = None, **headers: str) -> HTTPConnection:
        """Sends a request, and reads nothing. A dictionary goes as JSON."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        sent = json.dumps(body) if isinstance(body, dict) else body
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request("GET" if body is None else "POST", path, sent, {"Connection": "close", **named})
        return connection

    def open(self, path: str, body: Any = None, **headers: str) -> HTTPResponse:
        return self.send(path, body, **headers).getresponse()

    def ask(self, path: str, body: Any = None, **headers: str) -> tuple[int, Any]:
        with self.open(path, body, **headers) as response:
            return response.status, json.load(response)

    def metric(self, name: str) -> float:
        with self.open("/metrics") as response:
            lines = (line.rpartition(" ") for line in response.read().decode().splitlines())
        return sum(float(value) for key, _, value in lines if key == f"einloom_{name}")

    def load(self) -> float:
        return self.metric("texts_running") + self.metric("texts_waiting")


@contextmanager
def serving(*flags: object, **variables: str) -> Iterator[Server]:
    command = [os.environ["EINLOOM_BINARY"], "serve", "--port", "0", *map(str, flags)]
    if "--cache-tokens" not in flags:
        command += ["--cache-tokens", str(CONTEXT)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | variables) as process:
        try:
            url = process.stdout.readline().strip()
            assert url, "the server did not start"
            yield Server(process, url)
        finally:
            process.kill()
