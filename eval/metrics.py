"""How answers are scored, and how sure a mean is."""

import hashlib
import math
import re
import string
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache
from statistics import fmean
from typing import Any

import numpy as np

from hybridmem.records import REFUSAL

_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ABSTAINS = re.compile(r"\b(?:dont know|do not know|not mentioned|no information)\b")
_RESAMPLES = 2000


def normalise(text: str, ignored: str = "a|an|the") -> str:
    """SQuAD's: lower case, with no punctuation and no articles."""
    return " ".join(re.sub(rf"\b(?:{ignored})\b", " ", text.lower().translate(_PUNCTUATION)).split())


def substring(reply: str, answers: Sequence[str]) -> float:
    """A refusal earns nothing by going on to show the nearest note."""
    said = "" if reply.startswith(REFUSAL) else normalise(reply)
    return float(any(wanted in said for wanted in map(normalise, answers) if wanted))


def contains(text: str, phrase: str) -> bool:
    """As whole words."""
    return bool(wanted := normalise(phrase)) and f" {wanted} " in f" {normalise(text)} "


def abstains(reply: str) -> bool:
    return bool(_ABSTAINS.search(normalise(reply)))


def gives_rival(reply: str, answers: Sequence[str], rivals: Sequence[str]) -> bool:
    """One that is part of a right answer, as "tit" is of "great tit", does not count."""
    return any(contains(reply, rival) and not any(contains(right, rival) for right in answers) for rival in rivals)


def accuracy(reply: str, answers: Sequence[str], rivals: Sequence[str] = ()) -> float:
    """Neither abstaining nor listing every value earns anything where there is an answer."""
    if not answers:
        return float(abstains(reply))
    # A refusal may go on to show the nearest note.
    if reply.startswith(REFUSAL):
        return 0.0
    return float(any(contains(reply, right) for right in answers) and not gives_rival(reply, answers, rivals))


def holds_answer(reply: str, answers: Sequence[str], rivals: Sequence[str]) -> bool:
    """For sorting failures only: the reply has more than half of an answer's words, and no rival."""
    said, wanted = set(stems(reply)), [set(stems(answer)) for answer in answers]
    return any(2 * len(one & said) > len(one) for one in wanted) and not gives_rival(reply, answers, rivals)


@cache
def _stemmer() -> Any:
    from nltk.stem import PorterStemmer

    return PorterStemmer()


def stems(text: str) -> list[str]:
    return [_stemmer().stem(word) for word in normalise(text, "a|an|the|and").split()]


def _overlap(said: Sequence[str], wanted: Sequence[str]) -> float:
    return 2 * (Counter(said) & Counter(wanted)).total() / max(len(said) + len(wanted), 1)


def squad_f1(reply: str, answers: Sequence[str]) -> float:
    return max(_overlap(normalise(reply).split(), normalise(answer).split()) for answer in answers)


def locomo_f1(reply: str, answer: str, category: int) -> float:
    """Token F1 on Porter stems. Category 1 lists several things, and category 3 gives its reason after a semicolon."""
    replies, answers = (text.split(",") if category == 1 else [text] for text in (reply, answer))
    answers = [answer.partition(";")[0]] if category == 3 else answers
    return fmean(max(_overlap(stems(said), stems(wanted)) for said in replies) for wanted in answers)


def auc(scores: Sequence[float], wanted: Collection[int]) -> float:
    """The chance that a score at one of the `wanted` places is above one elsewhere. A tie counts as half."""
    others = [score for at, score in enumerate(scores) if at not in wanted]
    wins = [(scores[at] > other) + (scores[at] == other) / 2 for at in wanted for other in others]
    return fmean(wins) if wins else math.nan


def wilson(values: Sequence[float]) -> tuple[float, float]:
    """The 95% interval for the mean of scores that are 0 or 1. It has a width even if they are all the same."""
    from scipy.stats import binomtest

    low, high = binomtest(round(sum(values)), len(values)).proportion_ci(method="wilson")
    return float(low), float(high)


def bootstrap(values: Sequence[float]) -> tuple[float, float]:
    """The 95% percentile interval for the mean. It is the mean alone where there is no spread to resample."""
    from scipy import stats

    if not math.isfinite(mean := fmean(values)) or len(set(values)) == 1:
        return mean, mean
    options = {"n_resamples": _RESAMPLES, "batch": 100, "method": "percentile"}
    low, high = stats.bootstrap([values], np.mean, random_state=np.random.default_rng(0), **options).confidence_interval
    return min(float(low), mean), max(float(high), mean)


def spearman(one: Sequence[float], other: Sequence[float]) -> float:
    """NaN if either is constant."""
    from scipy.stats import spearmanr

    return float(spearmanr(one, other).statistic) if min(len(set(one)), len(set(other))) > 1 else math.nan


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
