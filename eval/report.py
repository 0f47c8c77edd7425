"""A run's results as a Markdown table and as a plot, and its progress as plain lines."""

import io
import math
import sys
from collections import defaultdict
from typing import Any

from hybridmem.host.progress import Progress

INTERVALS = "In brackets are 95% intervals: Wilson's where each score is 0 or 1, and else the bootstrap's."


def progress_lines() -> Progress:
    """A line for each quarter of a stage. Unlike a bar, it starts no thread."""
    last = ""

    def show(stage: str, done: int, total: int) -> None:
        nonlocal last
        if last != (line := f"{stage}: {4 * done // max(total, 1) * 25}%"):
            print(last := line, file=sys.stderr)

    return show


def grid(report: dict[str, Any]) -> tuple[list[str], list[list[str]]]:
    """A row for each metric, and a column for each system."""
    systems = [system["system"] for system in report["systems"]]
    cells: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
    for row in report["results"]:
        cells[row["metric"]][row["system"]] = row
    rows = [
        [metric, str(max(row["n"] for row in found.values()))]
        + ["{value:.3f} ({low:.2f} to {high:.2f})".format(**found[name]) if name in found else "" for name in systems]
        for metric, found in cells.items()
    ]
    costs = [
        key
        for key in ("no_evidence", "reader_missed", "prompt_tokens", "seconds")
        if any(s[key] for s in report["systems"])
    ]
    return ["Metric", "n", *systems], rows + [
        [key, "", *(f"{s[key]:,.0f}" for s in report["systems"])] for key in costs
    ]


def markdown(report: dict[str, Any]) -> str:
    headers, rows = grid(report)
    lines = [
        "| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |"
        for row in [headers, ["---"] * len(headers), *rows]
    ]
    about = [f"- `{system['system']}`: {system['about']}" for system in report["systems"] if system["about"]]
    return "\n".join([*lines, "", *about, "", INTERVALS, *report["notes"], ""])


def plot(report: dict[str, Any]) -> bytes:
    """A panel for each metric. Those named `metric@N` share one, as curves against N."""
    from matplotlib.figure import Figure

    panels: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for row in report["results"]:
        name, _, at = row["metric"].partition("@")
        panels[f"{name}, by size" if at.isdecimal() else row["metric"]].append(row | {"at": at.isdecimal() and int(at)})
    columns, systems = min(3, len(panels)), [system["system"] for system in report["systems"]]
    figure = Figure(figsize=(4.4 * columns, 3 * math.ceil(len(panels) / columns)), layout="constrained")
    for number, (title, rows) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(math.ceil(len(panels) / columns), columns, number)
        axes.set_title(title, parse_math=False, fontsize=10)
        for index, system in enumerate(systems):
            own = sorted((row for row in rows if row["system"] == system), key=lambda row: row["at"])
            values = [row["value"] for row in own]
            errors = [[row["value"] - row["low"] for row in own], [row["high"] - row["value"] for row in own]]
            if own and own[0]["at"]:
                axes.errorbar(
                    [row["at"] for row in own],
                    values,
                    errors,
                    marker="o",
                    color=f"C{index}",
                    label=system,
                    elinewidth=0.4,
                )
                axes.set_xscale("log")
                axes.legend(fontsize=7)
            elif own:
                axes.barh(system.replace("$", ""), values, xerr=errors, color=f"C{index}")
                axes.yaxis.set_inverted(True)
    figure.savefig(image := io.BytesIO(), format="png", dpi=110)
    return image.getvalue()
