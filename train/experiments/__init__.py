"""Side ideas that the product does not use. Only their own commands and evaluations import them."""

import json
from pathlib import Path
from typing import Any

from hybridmem.errors import InputError
from hybridmem.host.files import write_atomically

TRAINED = Path(__file__).parent / "weights"
"""The weights that we trained. A checkout has them, and a wheel does not."""


def weights_file(folder: Path, name: str, command: str) -> Path:
    """Find the weights of this name in a folder, or say which command makes them."""
    path = folder / f"{name}.safetensors"
    if not path.is_file():
        raise InputError(
            f"There is no {path}. Name a folder from `{command}`, or train/experiments/weights in a checkout, "
            "with --option weights=DIR."
        )
    return path


def open_report(path: Path, setup: dict[str, Any]) -> dict[str, Any]:
    """Read a run's report so far, or begin one. A run may go on only with the setup that it began with."""
    if not path.exists():
        save_report(path, {"setup": setup})
    try:
        report = json.loads(path.read_bytes())
        changed = [key for key in setup if report["setup"][key] != setup[key]]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged. Choose another --out.") from error
    if changed:
        raise InputError(f"{path.parent} holds a run with another {changed[0]}. Choose another --out.")
    return report


def save_report(path: Path, report: dict[str, Any]) -> None:
    write_atomically(path, json.dumps(report).encode())
