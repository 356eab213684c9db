"""Scripts that need an interpreter of their own."""

import subprocess
import sys
import textwrap


def run_isolated(script: str, **environment: str) -> str:
    """What the script prints. It must succeed, and write nothing to stderr. The time limit only ends a hang."""
    setup = f"import os; os.environ.update({environment!r})\n"
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", setup + textwrap.dedent(script)]
    outcome = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert (outcome.returncode, outcome.stderr) == (0, ""), outcome.stderr
    return outcome.stdout.strip()
