"""Makes figures and their PNG files. Only `figure` needs matplotlib."""

import io
from pathlib import Path
from typing import Any

from hybridmem.errors import HybridmemError
from hybridmem.host.files import write_atomically


def figure(width: float, height: float) -> Any:
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def png(drawn: Any) -> bytes:
    image = io.BytesIO()
    drawn.savefig(image, format="png", dpi=110)
    return image.getvalue()


def write(path: Path, drawn: Any) -> None:
    try:
        write_atomically(path, png(drawn), private=False)
    except OSError as error:
        raise HybridmemError(f"Cannot write {path}: {error.strerror}.") from error
