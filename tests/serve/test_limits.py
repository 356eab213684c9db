"""Bodies, queues and slow clients are bounded, clients may leave, and a signal drains."""

import json
import signal
from collections.abc import Iterator

import pytest

from running import ENDLESS, LLAMA, PATIENCE, Server, serving, wait_until

PATH = "/v1/completions"
HEAD = f"POST {PATH} HTTP/1.1\r\nHost: localhost\r\n".encode()


@pytest.fixture(scope="module")
def small(model: str) -> Iterator[Server]:
    with serving("--model", model, "--parallel", 1, "--queue", 1, "--max-body", 1000, "--client-timeout", 1) as server:
        yield server


def answer_to(server: Server, sent: bytes) -> bytes:
    """All that the server says before it closes the connection."""
    with server.connect() as connection:
        connection.sendall(sent)
        return connection.makefile("rb").read()


def is_listening(server: Server) -> bool:
    try:
        server.connect().close()
    except ConnectionError:
        return False
    return True


def test_a_large_body_is_refused_before_it_has_all_come(small: Server) -> None:
    assert answer_to(small, HEAD + b"Content-Length: 1001\r\n\r\n").startswith(b"HTTP/1.1 413")
    assert answer_to(small, HEAD + b"Transfer-Encoding: chunked\r\n\r\n3e9\r\n" + b" " * 1001).startswith(
        b"HTTP/1.1 413"
    )
    assert small.ask(PATH, b'{"prompt": "a"}'.ljust(1000))[0] == 200


def test_a_client_that_stops_sending_is_let_go(small: Server) -> None:
    assert answer_to(small, HEAD) == b""
    assert answer_to(small, HEAD + b"Content-Length: 9\r\n\r\n{").startswith(b"HTTP/1.1 408")


@pytest.mark.parametrize("stream", [False, True])
def test_a_full_queue_refuses_until_a_client_leaves(small: Server, stream: bool) -> None:
    cancelled = small.metric('texts_total{outcome="cancelled"}')
    running = small.send(PATH, ENDLESS | {"stream": stream})
    wait_until(lambda: small.load() == 1)
    waiting = small.send(PATH, ENDLESS | {"stream": stream})
    wait_until(lambda: small.load() == 2)
    with small.open(PATH, {"prompt": "a"}) as refusal:
        assert (refusal.status, refusal.headers["Retry-After"]) == (429, "1")
    waiting.close()
    wait_until(lambda: small.load() == 1)
    running.close()
    wait_until(lambda: small.load() == 0)
    assert small.metric('texts_total{outcome="cancelled"}') == cancelled + 2
    assert small.ask(PATH, {"prompt": "a", "n": 2})[0] == 200


def test_a_client_that_stops_reading_loses_its_place(small: Server) -> None:
    cancelled = small.metric('texts_total{outcome="cancelled"}')
    with small.open(PATH, ENDLESS | {"stream": True, "logprobs": 20}):
        wait_until(lambda: small.metric('texts_total{outcome="cancelled"}') == cancelled + 1)


def test_the_caches_bound_a_text_as_a_context_does(model: str) -> None:
    with serving("--model", model, "--cache-tokens", 256) as server:
        _, answer = server.ask(PATH, ENDLESS | {"prompt": [5] * 250})
        assert (answer["usage"]["completion_tokens"], answer["choices"][0]["finish_reason"]) == (7, "length")
        assert server.ask(PATH, {"prompt": [5] * 257})[0] == 400


def test_a_window_lets_a_prompt_pass_the_context_but_no_text_go_on_for_ever() -> None:
    with serving("--model", LLAMA, "--window", 64, "--cache-tokens", 128) as server:
        _, answer = server.ask(PATH, ENDLESS | {"prompt": [5] * 300})
        assert (answer["usage"]["completion_tokens"], answer["choices"][0]["finish_reason"]) == (128, "length")


def test_a_signal_lets_accepted_requests_finish(model: str) -> None:
    with serving("--model", model, "--parallel", 1) as server, server.connect():
        blocking = server.open(PATH, ENDLESS | {"stream": True})
        waiting = server.send(PATH, ENDLESS | {"max_tokens": 50})
        wait_until(lambda: server.load() == 2)
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: not is_listening(server))
        blocking.close()
        assert json.load(waiting.getresponse())["usage"]["completion_tokens"] == 50
        assert server.process.wait(PATIENCE) == 0


def test_a_second_signal_does_not_wait(model: str) -> None:
    with serving("--model", model) as server, server.open(PATH, ENDLESS | {"stream": True}):
        server.process.send_signal(signal.SIGINT)
        wait_until(lambda: not is_listening(server))
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(PATIENCE) == 128 + signal.SIGINT
