"""What each dtype costs in time and in loss along a book, and how much of learning's gain a sampled head keeps."""

import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from statistics import fmean, median
from typing import Any

import torch

from hybridmem.agent.runtime import Runtime
from hybridmem.config import override
from hybridmem.engine import session
from hybridmem.errors import InputError
from hybridmem.eval import records
from hybridmem.eval.bench import engines
from hybridmem.eval.protocol import Bench
from hybridmem.model import sampled_head
from hybridmem.model.precision import arithmetic


def measure(
    bench: Bench, book: Path, dtypes: Sequence[str], heads: Sequence[int], tokens: int, prompt: int, steps: int
) -> dict[str, Any]:
    """Score `tokens` of a book. For the times, read `prompt` tokens and decode the next `steps`."""
    lender = bench.runtime
    progress = lender.progress
    configs = {dtype: override(lender.config, {"dtype": dtype}) for dtype in dtypes}
    device = lender.base.model.device
    for dtype in dtypes:
        if device.type != "cpu" and dtype != arithmetic(dtype, device):
            raise InputError(f"{dtype} is for a CPU. Use --device cpu, or --dtypes bf16,fp8.")
    needed = max(tokens, prompt + steps)
    ids = session.tokens_to_score(lender.template, records.book(book), needed)
    if len(ids) < needed:
        raise InputError(f"{book} has {len(ids):,} tokens after its front matter, and this needs {needed:,}.")

    @cache
    def loss(dtype: str, head: int | None) -> float:
        """Score the book with an inner head of so many rows or, with None, with learning off."""
        progress(f"Scoring in {dtype}", 0, 1)
        runtime = lender.beside(None, override(lender.config, {"dtype": dtype, "inner_vocabulary": head or 0}))
        model = runtime.reader if head is None else runtime.learner
        return session.score(model, ids[:tokens], head is not None, progress).loss

    # int8 only decodes, and reads as fp32 does.
    reads = {dtype: arithmetic(dtype, device) for dtype in dtypes}
    by_dtype = []
    for dtype, config in configs.items():
        frozen = loss(reads[dtype], None)
        learning = loss(reads[dtype], config.inner_vocabulary)
        row = {"dtype": dtype, "loss_learning_off": frozen, "loss": learning, "gain": frozen - learning}
        if steps:
            row |= _decode(lender.beside(None, config), ids[:prompt], ids[prompt : prompt + steps])
        by_dtype.append(row)
    by_head = []
    for dtype in dict.fromkeys(reads.values()):
        for head in dict.fromkeys([0, *heads]) if heads else ():
            model = lender.beside(None, override(lender.config, {"inner_vocabulary": head})).base.model
            gain = loss(dtype, None) - loss(dtype, head)
            whole = loss(dtype, None) - loss(dtype, 0)
            row = {"dtype": dtype, "inner_vocabulary": head, "sampled": sampled_head.in_use(model)}
            by_head.append(row | {"loss": loss(dtype, head), "share_of_gain": gain / whole if whole > 0 else None})
    return {"tokens": tokens, "prompt_tokens": prompt, "decode_tokens": steps, "dtypes": by_dtype, "heads": by_head}


def _decode(runtime: Runtime, prompt: list[int], rest: list[int]) -> dict[str, float]:
    """Time decoding by the processor's clock. It is fed the book's tokens, so that every dtype gets the same."""
    engine = engines.Own(runtime.learner, learning=True)
    losses = []
    times = []
    began = time.process_time()
    logits = engine.prefill(torch.tensor([prompt]))
    prefill = time.process_time() - began
    for done, token in enumerate(rest):
        runtime.progress(f"Decoding in {runtime.config.dtype}", done, len(rest))
        losses.append(-float(logits[0].float().log_softmax(-1)[token]))
        began = time.process_time()
        logits = engine.step(token)
        times.append(1000 * (time.process_time() - began))
    figures = {"prefill_seconds": prefill, "decode_ms_per_token": fmean(times), "decode_median_ms": median(times)}
    return figures | {"decode_loss": fmean(losses)}
