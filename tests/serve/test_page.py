"""The chat page in Chromium, which must be on the path."""

import shutil
from collections.abc import Iterator

import pytest
from playwright.sync_api import Page, expect, sync_playwright

from running import MARKUP, PATIENCE, SCRIPT, Server, serving, tokens

# Chromium would otherwise call its makers.
QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]

expect.set_options(timeout=1000 * PATIENCE)


@pytest.fixture(scope="module")
def page() -> Iterator[Page]:
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on the path"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page()


def say(page: Page, text: str) -> None:
    page.get_by_label("Message").fill(text)
    page.get_by_label("Message").press("Enter")


def test_a_conversation_goes_on_and_stays_text(page: Page, server: Server) -> None:
    page.goto(server.url)
    say(page, "<i>markup")
    expect(page.get_by_role("status")).to_contain_text("written")
    expect(page.get_by_role("button", name="Send")).to_be_visible()
    say(page, "greet")
    prompt = f"<s>user: <i>markup</s><s>assistant: {MARKUP}</s><s>user: greet</s><s>assistant:"
    expect(page.get_by_role("status")).to_contain_text(f"{len(tokens(prompt))} tokens read")
    assert page.locator("#log > *").all_text_contents() == ["<i>markup", MARKUP, "greet", SCRIPT["greet"]]
    assert (page.locator("#log > * > *").count(), page.title()) == (0, "einloom")
    page.get_by_role("button", name="New chat").click()
    expect(page.get_by_role("log")).to_be_empty()


def test_the_page_asks_for_the_key(page: Page, model: str) -> None:
    with serving("--model", model, "--api-key", "secret") as server:
        page.goto(server.url)
        say(page, "greet")
        expect(page.get_by_role("status")).to_contain_text("API key")
        page.get_by_label("API key").fill("secret")
        page.get_by_role("button", name="Send").click()
        expect(page.locator("#log > *")).to_have_text(["greet", SCRIPT["greet"]])


def test_another_origins_page_cannot_make_the_model_write(page: Page, server: Server) -> None:
    refused = 'responses_total{route="/v1/completions",status="403"}'
    before = server.metric(refused)
    page.goto(f"http://localhost:{server.port}/health")
    post = "url => fetch(url, {method: 'POST', mode: 'no-cors', body: '{\"prompt\": \"a\"}'}).then(() => null)"
    page.evaluate(post, f"{server.url}/v1/completions")
    assert server.metric(refused) == before + 1
