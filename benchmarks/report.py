"""Prints the results of `census.py --json`, or of `compare.py` and `awkward.py`, as Markdown, and can chart them.

    python report.py [--chart FILE.svg] RESULTS.json [RESULTS.json ...]

A workload that is in several files counts as the last of them has it.
"""

import argparse
import json
import math
from itertools import cycle
from pathlib import Path
from statistics import geometric_mean, median

from awkward import AWKWARD
from compare import Row
from frameworks import PEERS
from workloads import WORKLOADS

KNOWN = WORKLOADS | AWKWARD
# Middle tones, which stand out from white and from black.
INK = "#737b85"
COLOURS = ["#3b82d6", "#1a9672", "#a063d0", "#cf6d17"]
# The chart's measures, in pixels.
WIDTH, LINE = 760, 18
NAMES_END, PLOT_START, PLOT_END = 220, 275, 705

# The rows by group, then by workload.
Groups = dict[str, dict[str, Row]]


def read(paths: list[Path]) -> Groups:
    groups: Groups = {}
    for path in paths:
        try:
            for name, row in json.loads(path.read_text()).items():
                if name not in KNOWN and "group" not in row:
                    raise ValueError(f"no such workload: {name}")
                groups.setdefault(row.get("group") or KNOWN[name]().group, {})[name] = row
        except (OSError, ValueError) as error:
            raise SystemExit(f"{path}: {error}") from error
    return groups


def times(ratio: float) -> str:
    return f"{ratio:.2f}x" if ratio else "no result"


def table(header: list[str], lines: list[list[str]], labels: int) -> str:
    """A Markdown table, whose columns after the first `labels` hold numbers."""
    rule = ["---"] * labels + ["--:"] * (len(header) - labels)
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, rule, *lines))


def timings(groups: Groups) -> str:
    peers = [peer for peer in PEERS if any(peer in row for rows in groups.values() for row in rows.values())]
    runners, compilers = [*peers, "einloom"], ["xla", "einloom"]
    header = ["Workload", "Group", *(f"{runner} (ms)" for runner in runners), "Ratio"]
    header += [f"{runner} compile (ms)" for runner in compilers]

    def cells(row: Row) -> list[str]:
        medians = [f"{row[runner]['median_ms']:.3f}" if runner in row else "-" for runner in runners]
        compiles = [f"{row[runner]['compile_ms']:.1f}" if runner in row else "-" for runner in compilers]
        return [*medians, times(row["ratio"]), *compiles]

    lines = [[f"`{name}`", group, *cells(row)] for group, rows in groups.items() for name, row in rows.items()]
    return table(header, lines, labels=2)


def means(groups: Groups) -> str:
    """A workload that einloom failed leaves its group without a mean, rather than with a better one."""
    lines = []
    for group, rows in groups.items():
        ratios = [row["ratio"] for row in rows.values()]
        mean = geometric_mean(ratios) if all(ratios) else 0.0
        lines.append([group, times(mean), times(median(ratios)), times(min(ratios))])
    return table(["Group", "Geometric mean", "Median", "Worst"], lines, labels=1)


def census(groups: Groups) -> str:
    """Each group's ratios on one line, the worst first."""
    lines, everything = [], {name: row for rows in groups.values() for name, row in rows.items()}
    for group, rows in (groups | {"all": everything}).items():
        ratios = {name: row["ratio"] for name, row in sorted(rows.items(), key=lambda item: item[1]["ratio"])}
        mean = geometric_mean(ratios.values()) if all(ratios.values()) else 0.0
        losses = f"{sum(ratio < 1 for ratio in ratios.values())} of {len(ratios)}"
        each = ", ".join(f"`{name}` {ratio:.2f}" for name, ratio in ratios.items() if group != "all")
        lines.append([group, each, times(mean), times(median(ratios.values())), losses])
    return table(["Group", "Ratios", "Geometric mean", "Median", "Slower on"], lines, labels=2)


def compile_lead(groups: Groups) -> str:
    ratios = [
        row["xla"]["compile_ms"] / row["einloom"]["compile_ms"]
        for rows in groups.values()
        for row in rows.values()
        if all(runner in row and row[runner]["compile_ms"] for runner in ("xla", "einloom"))
    ]
    lead = f"{times(geometric_mean(ratios))} (geometric mean of {len(ratios)})" if ratios else "not measured"
    return f"XLA's compile time over einloom's: {lead}."


def text(x: float, y: float, words: str, anchor: str = "start", colour: str | None = None) -> str:
    style = f' fill="{colour}" font-weight="bold"' if colour else ""
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"{style}>{words}</text>'


def chart(groups: Groups) -> str:
    """Bars on a log scale that start at 1x, so that a win points right and a loss points left."""
    ratios = [row["ratio"] for rows in groups.values() for row in rows.values() if row["ratio"]]
    low, high = min([1, *ratios]), max([2, *ratios])

    def position(ratio: float) -> int:
        return round(PLOT_START + (PLOT_END - PLOT_START) * math.log(ratio / low, high / low))

    one, top = position(1), 2 * LINE
    bars, y = [], top
    for (group, rows), colour in zip(groups.items(), cycle(COLOURS)):
        y += LINE // 2
        bars.append(text(8, y + 12, group, colour=colour))
        for name, row in rows.items():
            end = position(row["ratio"] or 1)
            left, right = sorted((one, end))
            offset, anchor = (-5, "end") if end < one else (5, "start")
            bars.append(text(NAMES_END, y + 12, name, "end"))
            bars.append(f'<path d="M{left} {y + 1}H{right}v14H{left}z" fill="{colour}"/>')
            bars.append(text(end + offset, y + 12, times(row["ratio"]), anchor))
            y += LINE

    axis = [f'<path d="M{one} {top}V{y + 5}H{PLOT_START}H{PLOT_END}" fill="none" stroke="{INK}"/>']
    for tick in (digit * 10.0**power for power in range(-3, 4) for digit in (1, 2, 5)):
        if low <= tick <= high:
            axis.append(f'<path d="M{position(tick)} {y + 5}v5" stroke="{INK}"/>')
            axis.append(text(position(tick), y + 24, f"{tick:g}x", "middle"))

    title = text(8, LINE, "The fastest peer's time over einloom's (log scale; above 1x, einloom is faster)", colour=INK)
    size = f'width="{WIDTH}" height="{y + 2 * LINE}" viewBox="0 0 {WIDTH} {y + 2 * LINE}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="{INK}">'
    return "\n".join([opening, title, *bars, *axis, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", nargs="+", type=Path, help="files that --json wrote")
    parser.add_argument("--chart", type=Path, help="also draw the ratios here, as SVG")
    options = parser.parse_args()
    groups = read(options.results)
    is_census = any("group" in row for rows in groups.values() for row in rows.values())
    print(census(groups) if is_census else "\n\n".join([timings(groups), means(groups), compile_lead(groups)]))
    if options.chart:
        options.chart.write_text(chart(groups))


if __name__ == "__main__":
    main()
