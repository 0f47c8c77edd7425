"""One HTML page that loads nothing else."""

from importlib import resources
from typing import Any

from jinja2 import Environment, StrictUndefined


def render(findings: dict[str, Any]) -> str:
    source = (resources.files("hybridmem.interp") / "page.html").read_text("utf-8")
    return (
        Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True).from_string(source).render(findings)
    )
