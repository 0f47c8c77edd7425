"""LoCoMo (Maharana et al., 2024): questions about two people's conversations over months."""

import random
import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from hybridmem.eval import metrics, records
from hybridmem.eval.protocol import Case, Question, Reply, Task, document
from hybridmem.records import Episode, timestamp

_CATEGORIES = ("1", "2", "3", "4", "5")
_ADVERSARIAL = "5"


def sessions(record: dict[str, Any]) -> tuple[list[Episode], dict[str, str]]:
    """Each session as a dated transcript, and what was said in each turn by its id."""
    talk = record["conversation"]
    episodes = []
    said = {}
    for number in sorted(int(key[8:]) for key in talk if re.fullmatch(r"session_\d+", key)):
        when = talk[f"session_{number}_date_time"]
        lines = []
        for turn in talk[f"session_{number}"]:
            said[turn["dia_id"]] = " ".join(turn["text"].split())
            photo = f" (Shares {turn['blip_caption']}.)" if turn.get("blip_caption") else ""
            lines.append(f"{turn['speaker']}: {said[turn['dia_id']]}{photo}")
        date = timestamp(datetime.strptime(when, "%I:%M %p on %d %B, %Y"))
        episodes.append(document(f"session {number}", "\n".join([f"[{when}]", "", *lines]), date))
    return episodes, said


def evidence(item: dict[str, Any], said: dict[str, str]) -> list[str]:
    """A few of the ids are run together or name no turn."""
    return [said[name] for name in re.findall(r"D\d+:\d+", " ".join(item.get("evidence", []))) if name in said]


class Locomo(Task):
    systems = ("bm25", "archive")

    def cases(self) -> Iterator[Case]:
        chosen = self.bench.option("conversations", "")
        categories = self.bench.choices("categories", ",".join(_CATEGORIES), _CATEGORIES)
        for number, record in enumerate(records.load(self.bench.data)):
            with records.schema(self.bench.data, number):
                episodes, said = sessions(record)
                name = str(record.get("sample_id", number))
                questions = [_question(item, said) for item in record["qa"]]
            if not chosen or name in chosen.split(","):
                # The file is nearly sorted by category. Shuffled, any --limit is a fair sample.
                random.Random(name).shuffle(questions)
                yield Case(name, [episodes], [question for question in questions if question.kind in categories], 64)

    def score(self, question: Question, reply: Reply) -> dict[str, float]:
        """Score the whole reply. A refusal earns nothing, whatever guess follows it."""
        if not question.answers:
            return {"abstained_category_5": float(reply.refuses)}
        f1 = metrics.locomo_f1("" if reply.refuses else reply.text, question.answers[0], int(question.kind))
        return {"f1": f1, f"f1_category_{question.kind}": f1, "refused": float(reply.refuses)}


def _question(item: dict[str, Any], said: dict[str, str]) -> Question:
    category = str(int(item["category"]))
    answers = [] if category == _ADVERSARIAL else [str(item["answer"])]
    return Question(item["question"], answers, category, evidence(item, said))
