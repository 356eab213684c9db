"""The extension translates messages by phrase, so rewording one must not silently lose its translation."""

import re
from pathlib import Path

CRATES = Path(__file__).parents[2] / "crates"
WORDING = CRATES / "python/src/wording.rs"


def keys(table: str) -> list[str]:
    rows = re.search(rf"const {table}: .*?\n\];", WORDING.read_text(), re.DOTALL)[0]
    found = re.findall(r'\("(.*?)", "', rows)
    assert found
    return found


def code(*crates: str) -> str:
    """Their source, without comments, and with each string on one line."""
    files = (file for crate in crates for file in (CRATES / crate / "src").rglob("*.rs") if file != WORDING)
    return re.sub(r"\\\n\s*|// .*|//!.*", "", "\n".join(file.read_text() for file in files))


def test_every_phrase_is_in_some_message():
    messages = "\n".join(re.findall(r'"(?:[^"\\\n]|\\.)*"', code("core", "graph", "einloom")))
    assert [phrase for phrase in keys("PHRASES") if phrase not in messages] == []


def test_every_renamed_op_exists():
    assert set(keys("OPS")) - set(re.findall(r"\w+", code("python"))) == set()
