"""Tells a question about the world from one about the user's own life, which only a memory could answer."""

import re
from functools import cached_property

import torch

from hybridmem import texts
from hybridmem.model.llama import Model
from hybridmem.model.read import pad, read
from hybridmem.model.state import State, start
from hybridmem.template import Template

_PERSONAL = re.compile(r"\b(?:i|me|my|mine|myself|we|us|our|ours|remind|told)\b", re.IGNORECASE)
_NOT_A_PERSON = re.compile(r"\b(?:(?i:tell|give|show) me|US)\b")
_MOST_TOKENS = 64


class Scope:
    def __init__(self, base: Model, template: Template) -> None:
        self._model, self._template = base, template

    def is_general(self, question: str) -> bool:
        """Whether the base finds it likelier in a quiz than among questions asked at home and at work."""
        ids = self._template.fragment(question)[-_MOST_TOKENS:]
        if not ids or _PERSONAL.search(_NOT_A_PERSON.sub("", question)):
            return False
        output, _ = read(self._model, self._lists, torch.tensor([ids, ids]), want="loss")
        in_quiz, at_home = (float(loss.sum()) for loss in output.loss)
        return in_quiz < at_home

    @cached_property
    def _lists(self) -> State:
        rows = [self._template.document(text).ids for text in texts.load("study")["quiz"]]
        return read(self._model, start(self._model, len(rows), learning=False), *pad(rows))[1]
