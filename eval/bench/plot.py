"""Draws the result of `bench latency`."""

import io
from typing import Any

_PANELS = (
    ("Prefill (ms a token)", "prefill_tokens_per_s", lambda speed: 1000 / speed),
    ("Decode (ms a token)", "decode_ms_per_token", float),
    ("Peak memory (GiB)", "peak_memory_bytes", lambda size: size / 2**30),
)
_COLOURS = {"hybrid": "#0072b2", "window": "#009e73", "full": "#d55e00"}
_COLOURS |= {"llama.cpp": "#cc79a7", "llama.cpp-no-flash": "#e69f00"}


def latency(report: dict[str, Any]) -> bytes:
    """A PNG."""
    from matplotlib.figure import Figure

    figure, image = Figure(figsize=(11, 3.6), layout="constrained"), io.BytesIO()
    lengths = sorted({row["length"] for row in report["rows"]})
    for axes, (label, key, convert) in zip(figure.subplots(1, 3), _PANELS, strict=True):
        for system, colour in _COLOURS.items():
            rows = [row for row in report["rows"] if row["system"] == system and row[key] is not None]
            measured = [row for row in rows if row["measured"]]
            projected = [row for row in rows if not row["measured"]]
            if measured:
                points = [row["length"] for row in measured], [convert(row[key]) for row in measured]
                axes.plot(*points, "o-", color=colour, label=system)
            if projected:
                joined = measured[-1:] + projected
                points = [row["length"] for row in joined], [convert(row[key]) for row in joined]
                axes.plot(*points, "o:", color=colour, fillstyle="none", label=f"{system}, projected")
        axes.set_xscale("log", base=2)
        axes.set_xticks(lengths, [f"{length // 1024}K" if length % 1024 == 0 else str(length) for length in lengths])
        axes.set(xlabel="Length (tokens)", ylabel=label, ylim=(0, None))
        axes.minorticks_off()
        axes.grid(alpha=0.25)
    if any(row["measured"] for row in report["rows"]):
        figure.axes[1].legend(frameon=False, fontsize="small")
    figure.suptitle(f"{report['model']}, window {report['window']}, on {report['device']}", parse_math=False)
    figure.savefig(image, format="png", dpi=110)
    return image.getvalue()
