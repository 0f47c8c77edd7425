"""The README's table of speeds, from the results of the GPU check's parts."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

BEGIN = "<!-- gpu-check -->"
END = "<!-- /gpu-check -->"
_PREFILL = "prefill_tokens_per_s"
_DECODE = "decode_ms_per_token"
_SESSIONS = 32

Row = dict[str, Any]


class _Line(NamedTuple):
    title: str
    ours: float | None
    against: str
    theirs: float | None
    is_time: bool = False


def render(results: dict[str, Any]) -> str:
    """Make the table in Markdown. Only measured figures enter it, and never projected ones."""
    reports = [result["result"] for result in results.values() if "result" in result]
    if not reports:
        return "Nothing was measured.\n"
    versions = reports[0]["versions"]
    devices = " and ".join(sorted({report["device"] for report in reports}))
    lines = [
        f"`{reports[0]['model']}` on {devices}, with torch {versions['torch']} and Triton {versions['triton']}. "
        "Measured by `make gpu-check`, one run each.",
        "",
        "| | Ours | Against | That one's | Our gain |",
        "|---|---|---|---|---|",
    ]
    for line in (*_latency(results), *_attention(results), *_training(results), *_throughput(results)):
        gain = ""
        if line.ours and line.theirs:
            gain = f"{line.theirs / line.ours if line.is_time else line.ours / line.theirs:.2f}x"
        lines.append(f"| {line.title} | {_figure(line.ours)} | {line.against} | {_figure(line.theirs)} | {gain} |")
    failed = [name for name, result in results.items() if not result["ok"]]
    if failed:
        lines += ["", f"These parts failed or ran out of time: {', '.join(failed)}."]
    return "\n".join(lines) + "\n"


def publishable(results: dict[str, Any]) -> bool:
    """Say whether there are figures, all from a GPU, on which the kernels' tests passed."""
    on_gpu = all(result["on_gpu"] for result in results.values())
    measured = any("result" in result for result in results.values())
    return on_gpu and measured and results.get("tests", {}).get("ok", False)


def insert(page: str, table: str) -> str | None:
    """Put `table` between the page's two markers, or return None if it lacks them."""
    before, begin, rest = page.partition(BEGIN)
    _, end, after = rest.partition(END)
    return f"{before}{begin}\n{table}{end}{after}" if end else None


def _latency(results: dict[str, Any]) -> Iterator[_Line]:
    bf16 = _rows(results, "latency")
    fp8 = _rows(results, "fp8")
    lengths = sorted({row["length"] for row in bf16 + fp8})
    for title, key in (("Prefill at {}, {}, tokens a second", _PREFILL), ("Decoding at {}, {}, ms a token", _DECODE)):
        for length in lengths:
            for precision, rows in (("bf16", bf16), ("FP8", fp8)):
                ours = _measured(rows, "hybrid", length, key)
                full = _measured(rows, "full", length, key)
                name = title.format(short_length(length), precision)
                yield _Line(name, ours, f"full attention, {precision}", full, key == _DECODE)
            if key == _PREFILL:
                yield _Line(name, ours, "full attention, bf16", _measured(bf16, "full", length, key))
        for row in _rows(results, "long") if lengths else ():
            ours = _measured([row], "hybrid", row["length"], key)
            shorter = _measured(bf16, "hybrid", lengths[-1], key)
            name = title.format(short_length(row["length"]), "bf16")
            yield _Line(name, ours, f"ours at {short_length(lengths[-1])}", shorter, key == _DECODE)


def _attention(results: dict[str, Any]) -> Iterator[_Line]:
    for name in ("attention forward", "attention second order"):
        rows = [row for row in _rows(results, "kernels", "kernels") if row["name"] == name]
        rates = {row["implementation"]: row["rate"] for row in rows if "rate" in row}
        ours = rates.pop("triton", None)
        if rates:
            best = max(rates, key=rates.__getitem__)
            yield _Line(f"{name.capitalize()}, TFLOP/s", ours, best, rates[best])
        elif ours:
            yield _Line(f"{name.capitalize()}, TFLOP/s", ours, "its peers", None)


def _training(results: dict[str, Any]) -> Iterator[_Line]:
    speeds = {row["backend"]: row.get("tokens_per_s") for row in _rows(results, "training")}
    if speeds:
        yield _Line("Meta-training, tokens a second", speeds.get("triton"), "sdpa", speeds.get("sdpa"))


def _throughput(results: dict[str, Any]) -> Iterator[_Line]:
    rows = [row for row in _rows(results, "throughput") if row["sessions"] == _SESSIONS]
    for length in sorted({row["length"] for row in rows}):
        speeds = {row["system"]: row.get("tokens_per_s") for row in rows if row["length"] == length}
        title = f"{_SESSIONS} sessions of {short_length(length)}, tokens a second"
        yield _Line(title, speeds.get("engine"), "transformers", speeds.get("transformers"))


def _rows(results: dict[str, Any], part: str, key: str = "rows") -> list[Row]:
    return results.get(part, {}).get("result", {}).get(key, [])


def _measured(rows: Sequence[Row], system: str, length: int, key: str) -> float | None:
    for row in rows:
        if row["system"] == system and row["length"] == length and row["measured"]:
            return row[key]
    return None


def _figure(value: float | None) -> str:
    if value is None:
        return "not measured"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def short_length(tokens: int) -> str:
    for suffix, size in (("M", 1 << 20), ("K", 1 << 10)):
        if tokens % size == 0:
            return f"{tokens // size}{suffix}"
    return f"{tokens:,}"
