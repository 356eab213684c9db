"""Times `einloom serve` and then llama.cpp's server, each with many clients that stream at once.

    python clients.py [--einloom BINARY] [--model ID] [--weights FORMAT] [--llama-bin DIRECTORY --gguf FILE]

In a round, each client sends its own prompt, of 16 to 256 words, and reads a fixed number of greedy tokens. The rate is
all those tokens over the time from the first request to the last token, so reading the prompts counts. The first round
is not timed, and no two prompts start alike, so no cache of prefixes helps.
"""

import argparse
import json
import os
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

WORDS = (Path(__file__).parents[1] / "tests/models/weaving.txt").read_text().split()
LENGTHS = (16, 32, 64, 128, 256, 24, 48, 96)
# The tokens that each of llama.cpp's slots holds, beside those that are written.
PROMPT_ROOM = 512


@dataclass
class Reply:
    prompt_tokens: int
    tokens: int
    first_token_s: float


def prompts(clients: int, rounds: int) -> list[list[str]]:
    draws = random.Random(0)
    openings = iter(draws.sample(sorted(set(WORDS)), clients * rounds))

    def prompt(length: int) -> str:
        start = draws.randrange(len(WORDS) - length)
        return " ".join([next(openings), *WORDS[start : start + length - 1]])

    return [[prompt(LENGTHS[client % len(LENGTHS)]) for client in range(clients)] for _ in range(rounds)]


def is_ready(port: int) -> bool:
    connection = HTTPConnection("127.0.0.1", port)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except ConnectionError:
        return False
    finally:
        connection.close()


@contextmanager
def serving(command: list[object]) -> Iterator[int]:
    """The port of a server that is ready."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    line = [*map(str, command), "--port", str(port)]
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(line, stdout=log, stderr=log) as process:
        try:
            while not is_ready(port):
                if process.poll() is not None:
                    log.seek(0)
                    sys.exit(f"{command[0]} did not start:\n{log.read()}")
                time.sleep(0.1)
            yield port
        finally:
            process.terminate()


def complete(port: int, prompt: str, tokens: int) -> Reply:
    request = {"prompt": prompt, "max_tokens": tokens, "temperature": 0, "ignore_eos": True}
    request |= {"stream": True, "stream_options": {"include_usage": True}}
    connection, start = HTTPConnection("127.0.0.1", port), time.perf_counter()
    connection.request("POST", "/v1/completions", json.dumps(request), {"Content-Type": "application/json"})
    response = connection.getresponse()
    first = response.readline()
    first_token_s = time.perf_counter() - start
    # The clients share the server's cores, so they parse only what they need.
    events = (first + response.read()).decode(errors="replace").split("\n\n")
    connection.close()
    usage = next((json.loads(it.removeprefix("data: "))["usage"] for it in reversed(events) if '"usage"' in it), None)
    if not usage or usage["completion_tokens"] != tokens:
        sys.exit(f"a reply does not have its {tokens} tokens: {events[-3:]}")
    return Reply(usage["prompt_tokens"], tokens, first_token_s)


def measure(name: str, command: list[object], rounds: list[list[str]], tokens: int) -> float:
    rates, replies = [], []
    with serving(command) as port, ThreadPoolExecutor(len(rounds[0])) as pool:
        for texts in rounds:
            start = time.perf_counter()
            replies.append(list(pool.map(lambda prompt: complete(port, prompt, tokens), texts)))
            rates.append(sum(reply.tokens for reply in replies[-1]) / (time.perf_counter() - start))
    timed, rate = [reply for batch in replies[1:] for reply in batch], statistics.median(rates[1:])
    length = statistics.mean(reply.prompt_tokens for reply in timed)
    wait = statistics.median(reply.first_token_s for reply in timed)
    print(
        f"| {name} | {rate:.0f} | {min(rates[1:]):.0f} to {max(rates[1:]):.0f} | {wait:.2f} | {length:.0f} |",
        flush=True,
    )
    return rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--einloom", default="einloom", help="the binary")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--weights", help="einloom's format")
    parser.add_argument("--llama-bin", type=Path, help="the directory of llama-server")
    parser.add_argument("--gguf", type=Path, help="the same model in the same format, for llama-server")
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--tokens", type=int, default=128, help="how many each client reads")
    parser.add_argument("--rounds", type=int, default=3, help="how many are timed")
    options = parser.parse_args()
    if bool(options.llama_bin) != bool(options.gguf):
        parser.error("--llama-bin and --gguf go together")

    rounds, parallel = prompts(options.clients, 1 + options.rounds), ["--parallel", options.clients]
    print("| Server | New tokens/s, in all | Range | Median first token (s) | Mean prompt |\n|---|--:|--:|--:|--:|")
    weights = ["--weights", options.weights] if options.weights else []
    command = [options.einloom, "serve", "--model", options.model, *weights, *parallel]
    ours = measure("einloom", command, rounds, options.tokens)
    if options.llama_bin:
        context, threads = options.clients * (PROMPT_ROOM + options.tokens), len(os.sched_getaffinity(0))
        command = [options.llama_bin / "llama-server", "--model", options.gguf, "--ctx-size", context, *parallel]
        theirs = measure("llama.cpp", [*command, "--threads", threads], rounds, options.tokens)
        print(f"\neinloom writes {ours / theirs:.2f} times as many")


if __name__ == "__main__":
    main()
