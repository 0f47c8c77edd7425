"""What `eval sessions` compares a sleep with."""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

import torch

from hybridmem import weights
from hybridmem.agent.runtime import Runtime
from hybridmem.distill.examples import Example
from hybridmem.eval.systems import _tuning
from hybridmem.model import deltas
from hybridmem.model.llama import Model
from hybridmem.model.trace import Trace
from hybridmem.weights import Delta, LowRank

_TUNED_TOKENS = 256
_PASSAGE_TOKENS = 128
_PASSAGES = 2


def longest_summed(runtime: Runtime, traces: Sequence[Trace]) -> Delta:
    """Promote as version 0.1 did: sum the 16 longest sessions' deltas, and hold the sum to the size of the largest."""
    model = runtime.learner
    terms = []
    for trace in sorted(traces, key=lambda trace: -len(trace.ids))[:16]:
        rank = max(len(trace.ids) // 48, 1)
        whitened = {name: factors.term() for name, factors in trace.delta.items()}
        terms.append({name: LowRank(a[:rank], b[:, :rank]) for name, (a, b) in whitened.items()})

    def unwhiten(delta: Delta) -> Delta:
        moved = weights.move(delta, model.device)
        return {name: LowRank(deltas.unwhiten(a, model.statistics[name]), b) for name, (a, b) in moved.items()}

    total = unwhiten({name: deltas.factorise(term.dense(), 96) for name, term in weights.add(terms).items()})
    largest = max(weights.norm(unwhiten(term)) for term in terms)
    rate_ratio = max(1.0, fmean(float(rule.rate) for rule in model.rules.values()) / model.config.fast.rate)
    scale = 0.75 / rate_ratio * largest / max(weights.norm(total), largest)
    limit = runtime.general_probe.loss({}) + 0.01
    candidates = (weights.scale(total, share * scale) for share in (1.0, 0.7, 0.5, 0.25, 0.1))
    return next((lora for lora in candidates if runtime.general_probe.loss(lora) <= limit), {})


def fine_tuned(runtime: Runtime, sessions: Sequence[str], rate: float, shuffled: bool) -> Model:
    """Train a plain LoRA for one pass, on the sessions in order or on all of their pieces shuffled."""
    batches = [[Example((), tuple(ids[:-1]), tuple(ids[1:]))] for ids in _pieces(runtime, sessions, _TUNED_TOKENS)]
    if shuffled:
        random.Random(runtime.config.seed).shuffle(batches)
    model = runtime.learner
    for done, model in enumerate(_tuning.descend(runtime.learner, batches, rate)):  # noqa: B007
        runtime.progress("Training the LoRA", done, len(batches))
    return model


def best_passages(runtime: Runtime, sessions: Sequence[str], queries: Sequence[str]) -> list[list[int]]:
    """Give the tokens of the sessions' best passages for each query, by BM25."""
    import bm25s

    passages = list(_pieces(runtime, sessions, _PASSAGE_TOKENS))
    index = bm25s.BM25()
    texts = [runtime.template.decode(ids) for ids in passages]
    index.index(bm25s.tokenize(texts, show_progress=False), show_progress=False)
    tokenized = bm25s.tokenize(list(queries), return_ids=False, show_progress=False)
    best, _ = index.retrieve(tokenized, k=min(_PASSAGES, len(passages)), show_progress=False)
    gap = runtime.template.fragment("\n\n")
    return [[token for number in row for token in passages[number] + gap] for row in best.tolist()]


def _pieces(runtime: Runtime, sessions: Sequence[str], size: int) -> Iterator[list[int]]:
    for text in sessions:
        ids = runtime.template.document(text).ids
        yield from (ids[first : first + size] for first in range(0, len(ids) - size // 8 - 1, size))


@torch.no_grad()
def losses_in_peft(base: str, adapter: Path | None, pieces: Sequence[list[int]]) -> list[float]:
    """Give each piece's mean loss under stock transformers, with an exported adapter loaded by PEFT."""
    from peft import PeftModel
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    if adapter:
        model = PeftModel.from_pretrained(model, adapter).merge_and_unload()
    return [float(model(torch.tensor([ids]), labels=torch.tensor([ids])).loss) for ids in pieces]
