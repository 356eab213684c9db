"""The benchmarks that are written in Rust, in `crates/einloom/benches/timings`."""

import json
import subprocess
from functools import cache
from pathlib import Path


@cache
def built_timings() -> str:
    """Builds their program, and gives its path. Its first argument names a benchmark."""
    build = ["cargo", "bench", "-p", "einloom", "--bench", "timings", "--no-run"]
    command, root = [*build, "--message-format=json-render-diagnostics"], Path(__file__).parents[1]
    messages = subprocess.run(command, cwd=root, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    return str(next(path for message in messages if (path := json.loads(message).get("executable"))))
