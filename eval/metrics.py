"""How answers are scored, and how sure a mean is."""

import hashlib
import math
import re
import string
from collections import Counter
from collections.abc import Sequence
from functools import cache
from statistics import fmean
from typing import Any

import numpy as np

from hybridmem.records import REFUSAL

_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ABSTAINS = re.compile(r"\b(?:dont know|do not know|not mentioned|no information)\b")
_RESAMPLES = 2000


def normalise(text: str, ignored: str = "a|an|the") -> str:
    """Lower the case, and drop punctuation and articles, as SQuAD's scorer does."""
    bare = text.lower().translate(_PUNCTUATION)
    return " ".join(re.sub(rf"\b(?:{ignored})\b", " ", bare).split())


def stems(text: str) -> list[str]:
    return [_stemmer().stem(word) for word in normalise(text, "a|an|the|and").split()]


def contains(text: str, phrase: str) -> bool:
    """Tell whether the text has the phrase, as whole words."""
    wanted = normalise(phrase)
    return bool(wanted) and f" {wanted} " in f" {normalise(text)} "


def abstains(reply: str) -> bool:
    return bool(_ABSTAINS.search(normalise(reply)))


def gives_rival(reply: str, answers: Sequence[str], rivals: Sequence[str]) -> bool:
    """Tell whether a reply gives a rival value. One that is part of an answer, as "tit" of "great tit", is none."""
    given = [rival for rival in rivals if contains(reply, rival)]
    return any(not any(contains(answer, rival) for answer in answers) for rival in given)


def accuracy(reply: str, answers: Sequence[str], rivals: Sequence[str] = ()) -> float:
    """Score 1 for an answer with no rival beside it or, where there is no answer, for abstaining."""
    if not answers:
        return float(abstains(reply))
    # A refusal may go on to show the nearest note.
    if reply.startswith(REFUSAL) or gives_rival(reply, answers, rivals):
        return 0.0
    return float(any(contains(reply, answer) for answer in answers))


def substring(reply: str, answers: Sequence[str]) -> float:
    """Score 1 if an answer stands anywhere in a reply that is no refusal, even within a word."""
    if reply.startswith(REFUSAL):
        return 0.0
    return float(any(answer and answer in normalise(reply) for answer in map(normalise, answers)))


def holds_answer(reply: str, answers: Sequence[str], rivals: Sequence[str]) -> bool:
    """Tell whether a reply has over half of an answer's words, and no rival. This only sorts failures."""
    reply_words = set(stems(reply))
    for answer in answers:
        words = set(stems(answer))
        if 2 * len(words & reply_words) > len(words):
            return not gives_rival(reply, answers, rivals)
    return False


def locomo_f1(reply: str, answer: str, category: int) -> float:
    """Score as LoCoMo does. Category 1 lists several things, and category 3 gives its reason after a semicolon."""
    if category == 1:
        best = [max(_f1(given, wanted) for given in reply.split(",")) for wanted in answer.split(",")]
        return fmean(best)
    if category == 3:
        answer = answer.partition(";")[0]
    return _f1(reply, answer)


def wilson(values: Sequence[float]) -> tuple[float, float]:
    """Give the 95% interval for the mean of scores that are 0 or 1. It has a width even if they are all the same."""
    from scipy.stats import binomtest

    low, high = binomtest(round(sum(values)), len(values)).proportion_ci(method="wilson")
    return float(low), float(high)


def bootstrap(values: Sequence[float]) -> tuple[float, float]:
    """Give the 95% percentile interval for the mean, or the mean alone where there is no spread to resample."""
    from scipy import stats

    mean = fmean(values)
    if not math.isfinite(mean) or len(set(values)) == 1:
        return mean, mean
    options = {"n_resamples": _RESAMPLES, "batch": 100, "method": "percentile"}
    result = stats.bootstrap([values], np.mean, random_state=np.random.default_rng(0), **options)
    low, high = result.confidence_interval
    return min(float(low), mean), max(float(high), mean)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _f1(reply: str, answer: str) -> float:
    given = Counter(stems(reply))
    wanted = Counter(stems(answer))
    return 2 * (given & wanted).total() / max(given.total() + wanted.total(), 1)


@cache
def _stemmer() -> Any:
    from nltk.stem import PorterStemmer

    return PorterStemmer()
