from collections.abc import Iterator

import pytest
from openai import OpenAI

from running import BERT, GPT2, LLAMA, Server, scripted_model, serving


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--load-seconds", type=float, default=6, help="how long the mixed load lasts")


@pytest.fixture(scope="session")
def model(tmp_path_factory: pytest.TempPathFactory) -> str:
    return scripted_model(tmp_path_factory.mktemp("scripted"))


@pytest.fixture(scope="session")
def server(model: str) -> Iterator[Server]:
    with serving("--model", model, "--model", LLAMA, "--model", GPT2, "--model", BERT) as server:
        yield server


@pytest.fixture(scope="session")
def client(server: Server) -> OpenAI:
    return server.client()
