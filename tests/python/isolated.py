"""Scripts that need an interpreter of their own."""

import os
import subprocess
import sys
import textwrap


def run_isolated(script: str, **environment: str) -> str:
    """What the script prints. It must succeed, and write nothing to stderr. The time limit only ends a hang."""
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", textwrap.dedent(script)]
    outcome = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=60, check=False
    )
    assert (outcome.returncode, outcome.stderr) == (0, ""), outcome.stderr
    return outcome.stdout.strip()
