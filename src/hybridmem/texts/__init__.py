"""Text that ships with the package. All of it is model-written for this project."""

from functools import cache
from importlib import resources
from typing import Any

import yaml


@cache
def load(name: str) -> Any:
    return yaml.safe_load((resources.files(__name__) / f"{name}.yaml").read_bytes())
