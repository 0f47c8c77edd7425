"""A run's results as a Markdown table and as a plot."""

import math
from collections import defaultdict
from typing import Any

from hybridmem.host import plots

INTERVALS = "In brackets are 95% intervals: Wilson's where each score is 0 or 1, and else the bootstrap's."

Result = dict[str, Any]


def grid(report: dict[str, Any]) -> tuple[list[str], list[list[str]]]:
    """Lay out the headers and rows of a table, with a row for each metric and a column for each system."""
    systems = [system["system"] for system in report["systems"]]
    by_metric: dict[str, dict[str, Result]] = defaultdict(dict)
    for result in report["results"]:
        by_metric[result["metric"]][result["system"]] = result
    rows = []
    for metric, results in by_metric.items():
        count = max(result["n"] for result in results.values())
        cells = [_cell(results[system]) if system in results else "" for system in systems]
        rows.append([metric, str(count), *cells])
    for cost in ("no_evidence", "reader_missed", "prompt_tokens", "seconds"):
        totals = [system[cost] for system in report["systems"]]
        if any(totals):
            rows.append([cost, "", *(f"{total:,.0f}" for total in totals)])
    return ["Metric", "n", *systems], rows


def _cell(result: Result) -> str:
    """Write a mean with its interval. A single graded score has none."""
    if result["n"] == 1 and result["interval"] == "bootstrap":
        return f"{result['value']:.3f}"
    return "{value:.3f} ({low:.2f} to {high:.2f})".format(**result)


def markdown(report: dict[str, Any]) -> str:
    headers, rows = grid(report)
    lines = []
    for row in [headers, ["---"] * len(headers), *rows]:
        lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |")
    about = [f"- `{system['system']}`: {system['about']}" for system in report["systems"] if system["about"]]
    return "\n".join([*lines, "", *about, "", INTERVALS, *report["notes"], ""])


def plot(report: dict[str, Any]) -> bytes:
    """Draw a panel for each metric. Those named `metric@N` share one, as curves against N."""
    panels: dict[str, list[Result]] = defaultdict(list)
    for result in report["results"]:
        name, _, size = result["metric"].partition("@")
        if size.isdecimal():
            panels[f"{name}, by size"].append(result | {"size": int(size)})
        else:
            panels[result["metric"]].append(result)
    columns = min(3, len(panels))
    rows = math.ceil(len(panels) / columns)
    figure = plots.figure(4.4 * columns, 3 * rows)
    for number, (title, results) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, number)
        axes.set_title(title, parse_math=False, fontsize=10)
        for index, system in enumerate(report["systems"]):
            points = [result for result in results if result["system"] == system["system"]]
            if points:
                _draw(axes, points, system["system"].replace("$", ""), f"C{index}")
    return plots.png(figure)


def _draw(axes: Any, points: list[Result], label: str, color: str) -> None:
    """Draw one system's curve, or its bar if the points have no size."""
    points = sorted(points, key=lambda point: point.get("size", 0))
    values = [point["value"] for point in points]
    below = [point["value"] - point["low"] for point in points]
    above = [point["high"] - point["value"] for point in points]
    if "size" in points[0]:
        sizes = [point["size"] for point in points]
        axes.errorbar(sizes, values, [below, above], marker="o", color=color, label=label, elinewidth=0.4)
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.legend(fontsize=7)
    else:
        axes.barh(label, values, xerr=[below, above], color=color)
        axes.yaxis.set_inverted(True)
