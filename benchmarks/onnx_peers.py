"""Holds einloom to ONNX Runtime and OpenVINO on the files that onnx_models.py gathers.

    python onnx_peers.py [--measure error,steady,first,stream] [--seconds S] [--json FILE] FOLDER [NAME ...]

error   The largest difference from ONNX Runtime's outputs, as a share of that output's largest magnitude.
steady  The median time of one request. The runtimes take turns, in several rounds.
first   The time from opening the file to the first result, in a fresh process after its imports, on an empty cache.
stream  The same up to the last of a stream of requests whose lengths all differ.

Each runtime has a process of its own and every core. It is suspended outside its turns, so that its spinning threads
cannot slow another. A ratio is the fastest peer's time over einloom's: above 1 is a win.
"""

import argparse
import importlib
import json
import math
import multiprocessing
import os
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compare import KEEP_MEMORY
from onnx_models import MODELS, Feed, selected
from report import table, times

OURS, REFERENCE, OPENVINO, STATIC = "einloom", "onnxruntime", "openvino", "openvino static"
TIMINGS = ("steady", "first", "stream")
MEASURES = ("error", *TIMINGS)
ROUNDS = 5
THREADS = len(os.sched_getaffinity(0))

Outputs = Sequence[NDArray[Any]]
Session = Callable[[Feed], Outputs]
# Opens a file, and is shown the first feed.
Opener = Callable[[Path, Feed], Session]
# For each measure, and for "failed", the values by runtime. Times are in milliseconds.
Row = dict[str, dict[str, Any]]


def module_opener(name: str) -> Opener:
    runtime = importlib.import_module(name)
    return lambda path, _: partial(runtime.InferenceSession(str(path)).run, None)


def onnx_runtime_opener() -> Opener:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    settings.intra_op_num_threads = THREADS
    settings.log_severity_level = 3
    return lambda path, _: partial(onnxruntime.InferenceSession(path, settings, ["CPUExecutionProvider"]).run, None)


def openvino_opener(*, static: bool) -> Opener:
    # Importing OpenVINO's converter, which is not needed here, would send telemetry.
    modules: dict[str, Any] = sys.modules
    modules["openvino.tools.ovc"] = None
    import openvino

    core = openvino.Core()
    # Loads the plugin, which belongs with the imports.
    core.get_versions("CPU")
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
    settings |= {"INFERENCE_NUM_THREADS": str(THREADS), "ENABLE_HYPER_THREADING": "YES"}

    def opened(path: Path, first: Feed) -> Session:
        model = core.read_model(path)
        if static:
            model.reshape({name: list(value.shape) for name, value in first.items()})
        request = core.compile_model(model, "CPU", settings).create_infer_request()
        return lambda feed: request.infer(feed, share_inputs=True, share_outputs=True).to_tuple()

    return opened


PEERS: dict[str, Callable[[], Opener]] = {
    REFERENCE: onnx_runtime_opener,
    OPENVINO: partial(openvino_opener, static=False),
    STATIC: partial(openvino_opener, static=True),
}


def milliseconds(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return (time.perf_counter() - start) * 1e3


class Runner:
    """What a worker's process does on request."""

    def __init__(self, opener: Opener) -> None:
        self.opener = opener

    def start(self, path: Path, feeds: Sequence[Feed]) -> float:
        """Opens the file and answers each feed, and gives the time of it all."""
        began = time.perf_counter()
        self.session, self.feed = self.opener(path, feeds[0]), feeds[-1]
        for feed in feeds:
            self.last = self.session(feed)
        return (time.perf_counter() - began) * 1e3

    def outputs(self) -> Outputs:
        return [np.array(output) for output in self.last]

    def turn(self, seconds: float) -> list[float]:
        deadline = time.perf_counter() + seconds
        run = partial(self.session, self.feed)
        found = [milliseconds(run)]
        while time.perf_counter() < deadline:
            found.append(milliseconds(run))
        # The first run finds its threads asleep and another runtime's data in the caches.
        return found[1:] or found


def serve(connection: Connection, make_opener: Callable[[], Opener], cache: str) -> None:
    os.environ["EINLOOM_CACHE_DIR"] = cache
    try:
        runner = Runner(make_opener())
        while True:
            method, arguments = connection.recv()
            connection.send((getattr(runner, method)(*arguments), None))
    except Exception as error:
        connection.send((None, f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"))


class Worker:
    """A fresh process with a `Runner`, which is suspended between requests."""

    def __init__(self, make_opener: Callable[[], Opener], patience: float) -> None:
        context = multiprocessing.get_context("spawn")
        self.patience, self.cache = patience, tempfile.TemporaryDirectory()
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, make_opener, self.cache.name))
        self.process.start()
        theirs.close()

    def ask(self, method: str, *arguments: object) -> Any:
        assert self.process.pid
        os.kill(self.process.pid, signal.SIGCONT)
        # If it has ended, what it last said is the reason.
        with suppress(OSError):
            self.connection.send((method, arguments))
        try:
            if not self.connection.poll(self.patience):
                raise RuntimeError(f"no answer in {self.patience:g} s")
            answer, failure = self.connection.recv()
        except (EOFError, OSError):
            self.process.join()
            raise RuntimeError(f"the process ended with status {self.process.exitcode}") from None
        if failure:
            raise RuntimeError(failure)
        os.kill(self.process.pid, signal.SIGSTOP)
        return answer

    def close(self) -> None:
        self.process.kill()
        self.process.join()
        self.connection.close()
        self.cache.cleanup()


def relative_error(actual: Outputs, expected: Outputs) -> float:
    """Infinite if the shapes or types differ, or if a value that should be finite is not."""
    if [(it.shape, it.dtype) for it in actual] != [(it.shape, it.dtype) for it in expected]:
        return math.inf
    worst = 0.0
    for got, wanted in zip(actual, expected, strict=True):
        finite = np.isfinite(wanted)
        if not (np.isfinite(got[finite]).all() and np.array_equal(got[~finite], wanted[~finite], equal_nan=True)):
            return math.inf
        got, wanted = got[finite].astype(float), wanted[finite].astype(float)
        worst = max(worst, float(np.abs(got - wanted).max(initial=0) / (np.abs(wanted).max(initial=0) or 1)))
    return worst


def warm_page_cache(path: Path) -> None:
    """Reads the model and its external data, so that the runtime which goes first does not pay for the disk."""
    for file in path.parent.glob(f"{path.name}*"):
        with file.open("rb") as stream:
            while stream.read(1 << 24):
                pass


class Contest:
    """The runtimes on one model. One that fails is noted, and takes no further part."""

    def __init__(self, name: str, options: argparse.Namespace) -> None:
        self.model, self.path, self.options = MODELS[name], options.folder / f"{name}.onnx", options
        self.openers: dict[str, Callable[[], Opener]] = {OURS: partial(module_opener, options.runtime), **PEERS}
        self.workers: dict[str, Worker] = {}
        self.failed: dict[str, str] = {}

    def ask(self, runtimes: Sequence[str], method: str, *arguments: object) -> dict[str, Any]:
        answers = {}
        for runtime in runtimes:
            if runtime not in self.failed:
                try:
                    answers[runtime] = self.workers[runtime].ask(method, *arguments)
                except RuntimeError as error:
                    self.failed[runtime] = str(error)
                    self.workers[runtime].close()
        return answers

    def start(self, runtimes: Sequence[str], feeds: Sequence[Feed], stack: ExitStack) -> dict[str, float]:
        found: dict[str, float] = {}
        for runtime in runtimes:
            if runtime not in self.failed:
                worker = Worker(self.openers[runtime], self.options.patience)
                self.workers[runtime] = stack.enter_context(closing(worker))
                found |= self.ask([runtime], "start", self.path, feeds)
        return found

    def errors(self, runtimes: Sequence[str]) -> dict[str, float]:
        outputs = self.ask(runtimes, "outputs")
        expected = outputs.pop(REFERENCE, None)
        return {} if expected is None else {runtime: relative_error(it, expected) for runtime, it in outputs.items()}

    def steady(self, runtimes: Sequence[str]) -> dict[str, float]:
        samples: dict[str, list[float]] = {runtime: [] for runtime in runtimes}
        for _ in range(ROUNDS):
            for runtime, found in self.ask(runtimes, "turn", self.options.seconds / ROUNDS / len(runtimes)).items():
                samples[runtime] += found
        return {runtime: statistics.median(found) for runtime, found in samples.items() if runtime not in self.failed}

    def run(self) -> Row:
        wanted, row = set(self.options.measure), {}
        warm_page_cache(self.path)
        if wanted - {"stream"}:
            runtimes = list(self.openers) if wanted & {"steady", "first"} else [OURS, REFERENCE]
            with ExitStack() as stack:
                row["first"] = self.start(runtimes, [self.model.feed()], stack)
                if "error" in wanted:
                    row["error"] = self.errors(runtimes)
                if "steady" in wanted:
                    row["steady"] = self.steady(runtimes)
        if "stream" in wanted and self.model.lengths:
            lengths = np.random.default_rng(0).permutation(self.model.lengths).tolist()
            with ExitStack() as stack:
                feeds = [self.model.feed(length=length) for length in lengths]
                row["stream"] = self.start([OURS, REFERENCE, OPENVINO], feeds, stack)
        return {measure: found for measure, found in row.items() if measure in wanted} | {"failed": self.failed}


def ratio(timing: dict[str, float]) -> float:
    """Zero if einloom has no time, or no peer has."""
    peers = [timing[peer] for peer in PEERS if peer in timing]
    return min(peers) / timing[OURS] if peers and OURS in timing else 0.0


def timing_cells(timing: dict[str, float] | None) -> list[str]:
    if timing is None:
        return ["-"] * 4
    groups = ([OURS], [REFERENCE], [OPENVINO, STATIC])
    best = [min((timing[runtime] for runtime in group if runtime in timing), default=None) for group in groups]
    return [*("-" if ms is None else f"{ms:.{2 if ms < 100 else 0}f}" for ms in best), times(ratio(timing))]


def results_table(rows: dict[str, Row], measures: Sequence[str]) -> str:
    header, lines = ["Model"], {name: [f"`{name}`"] for name in rows}
    if "error" in measures:
        header.append("Error")
        for name, row in rows.items():
            lines[name].append(f"{row['error'][OURS]:.1e}" if OURS in row["error"] else "no result")
    for measure in TIMINGS:
        if measure in measures:
            header += [f"{measure.capitalize()}: einloom (ms)", "ONNX Runtime", "OpenVINO", "Ratio"]
            for name, row in rows.items():
                lines[name] += timing_cells(row.get(measure))
    return table(header, list(lines.values()), labels=1)


def means_table(rows: dict[str, Row]) -> str:
    lines = []
    for measure in TIMINGS:
        ratios = {name: ratio(row[measure]) for name, row in rows.items() if measure in row}
        if found := {name: value for name, value in ratios.items() if value}:
            wins = sum(value >= 1 for value in found.values())
            ordered = sorted(found, key=found.__getitem__)
            extremes = [f"{times(found[name])} `{name}`" for name in (ordered[0], ordered[-1])]
            counts = map(str, (wins, len(found) - wins, len(ratios) - len(found)))
            lines.append([measure, times(statistics.geometric_mean(found.values())), *counts, *extremes])
    header = ["Measure", "Geometric mean", "Wins", "Losses", "No result", "Worst", "Best"]
    return table(header, lines, labels=1) if lines else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="models or their stems; by default, all that the folder has")
    parser.add_argument("--measure", type=lambda words: words.split(","), default=MEASURES)
    parser.add_argument("--seconds", type=float, default=3.0, help="of steady timing for each model, in all")
    parser.add_argument("--patience", type=float, default=300.0, help="seconds before a silent runtime has failed")
    parser.add_argument("--runtime", default="einloom.onnx", help="the module with the InferenceSession to judge")
    parser.add_argument("--json", type=Path, help="also write the rows here, after each model")
    options = parser.parse_intermixed_args()
    if unknown := set(options.measure) - set(MEASURES):
        parser.error(f"no such measure: {', '.join(sorted(unknown))}; there are {', '.join(MEASURES)}")
    chosen = selected(options.names)
    names = [name for name in chosen if (options.folder / f"{name}.onnx").exists()]
    if not names or (options.names and names != chosen):
        missing = ", ".join(name for name in chosen if name not in names)
        parser.error(f"{options.folder} lacks {missing}: run onnx_models.py first")

    os.environ.update(KEEP_MEMORY, ORT_DISABLE_TELEMETRY="1")
    rows = {}
    for name in names:
        print(name, file=sys.stderr, flush=True)
        rows[name] = Contest(name, options).run()
        if options.json:
            options.json.write_text(json.dumps(rows, indent=1))
    failures = [f"- `{name}`: {who} failed: {why}" for name, row in rows.items() for who, why in row["failed"].items()]
    parts = (results_table(rows, options.measure), means_table(rows), "\n".join(failures))
    print(*filter(None, parts), sep="\n\n")


if __name__ == "__main__":
    main()
