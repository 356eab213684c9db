"""Mixed load, with clients that leave and bad bodies, for as long as `--load-seconds` says."""

import json
import random
import statistics
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest

from running import BERT, ENDLESS, SCRIPT, Server, serving, user, wait_until

# More than the server holds, so that some are refused.
CLIENTS, PARALLEL, QUEUE = 16, 4, 6
# By how many MiB the last quarter's memory may pass the second's. In the first, programs are compiled.
GROWTH = 24
CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"


class Busy(Exception):
    pass


def accepted(server: Server, path: str, body: Any) -> str:
    with server.open(path, body) as response:
        text = response.read().decode()
    if response.status == 429:
        raise Busy
    assert response.status == 200, text
    return text


def chat(server: Server, draws: random.Random) -> None:
    answer = json.loads(
        accepted(server, CHAT, {"messages": user("x" * draws.randrange(200) + "greet"), "max_tokens": 99})
    )
    assert answer["choices"][0]["message"]["content"] == SCRIPT["greet"]


def stream(server: Server, draws: random.Random) -> None:
    count, choices = draws.randrange(1, 40), draws.randrange(1, 3)
    request = ENDLESS | {"max_tokens": count, "n": choices, "logprobs": 2, "stream": True}
    *chunks, end = accepted(server, COMPLETIONS, request).removesuffix("\n\n").split("\n\n")
    reasons = [json.loads(chunk.removeprefix("data: "))["choices"][0]["finish_reason"] for chunk in chunks]
    assert (len(reasons), reasons.count("length"), end) == (count * choices, choices, "data: [DONE]")


def constrain(server: Server, draws: random.Random) -> None:
    number = draws.randrange(10**6)
    form = {"type": "json_schema", "json_schema": {"schema": {"const": [number]}}}
    answer = json.loads(accepted(server, CHAT, {"messages": user("a"), "response_format": form, "max_tokens": 99}))
    assert json.loads(answer["choices"][0]["message"]["content"]) == [number]


def embed(server: Server, draws: random.Random) -> None:
    texts = ["a " * draws.randrange(1, 5) for _ in range(draws.randrange(1, 3))]
    assert len(json.loads(accepted(server, "/v1/embeddings", {"input": texts}))["data"]) == len(texts)


def leave(server: Server, draws: random.Random) -> None:
    connection = server.send(COMPLETIONS, ENDLESS | {"max_tokens": 400, "stream": draws.random() < 0.5})
    time.sleep(draws.random() / 20)
    connection.close()


def break_off(server: Server, _: random.Random) -> None:
    server.send(CHAT, b'{"messages": [', Content_Length="999").close()


def err(server: Server, draws: random.Random) -> None:
    body = draws.choice([draws.randbytes(draws.randrange(2000)), {"messages": 5}, {"messages": user("a"), "loom": 1}])
    assert server.ask(CHAT, body)[0] == 400
    assert server.ask(CHAT, b"", Content_Length=str(2**30))[0] == 413


def visit(server: Server, seed: int, deadline: float) -> Counter[str]:
    draws, done = random.Random(seed), Counter[str]()
    kinds = [chat, stream, constrain, embed, leave, break_off, err]
    while time.monotonic() < deadline:
        for kind in draws.sample(kinds, len(kinds)):
            try:
                kind(server, draws)
                done[kind.__name__] += 1
            except Busy:
                done["refused"] += 1
                time.sleep(0.05)
    return done


def resident_mib(server: Server) -> float:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) / 1024


def test_no_accepted_request_is_lost_and_memory_stays_flat(model: str, pytestconfig: pytest.Config) -> None:
    seconds = pytestconfig.getoption("--load-seconds")
    flags = ("--model", model, "--model", BERT, "--parallel", PARALLEL, "--queue", QUEUE)
    with serving(*flags) as server, ThreadPoolExecutor(CLIENTS) as pool:
        deadline, memory = time.monotonic() + seconds, []
        visits = [pool.submit(visit, server, seed, deadline) for seed in range(CLIENTS)]
        for _ in range(40):
            time.sleep(seconds / 40)
            memory.append(resident_mib(server))
        done = sum((visit.result() for visit in visits), Counter[str]())

        # Every place comes free again.
        wait_until(lambda: server.ask(COMPLETIONS, {"prompt": "a", "n": PARALLEL + QUEUE})[0] == 200)
        wait_until(lambda: server.load() == 0)
        assert server.metric('texts_total{outcome="failed"}') == 0
    quarters = [round(statistics.median(memory[start : start + 10])) for start in range(0, 40, 10)]
    print(f"\n{dict(done)}\nresident MiB in each quarter: {quarters}")
    assert quarters[3] - quarters[1] <= GROWTH
