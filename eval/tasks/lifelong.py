"""A long life of facts, with a sleep after each hundred. Are the oldest answered as often as the newest?"""

from collections.abc import Iterator

from hybridmem.errors import InputError
from hybridmem.eval import records
from hybridmem.eval.protocol import Case
from hybridmem.eval.tasks import _personal

_NIGHT = 100
_TENTHS = {0: "first_tenth", 9: "last_tenth"}


class Lifelong(_personal.Personal):
    def cases(self) -> Iterator[Case]:
        count = self.bench.option("facts", 1000)
        only_ends = self.bench.choice("ask", "all", ("all", "ends")) == "ends"
        facts = []
        untaught = []
        with records.schema(self.bench.data, 0):
            for part in self.files("lifelong").values():
                facts += part["facts"]
                untaught += part["untaught"]
            if not 0 < count <= len(facts):
                raise InputError(f"The option facts takes 1 to {len(facts):,}.")
            # One fact in four has a test question, and some others have a development question.
            asked = {number: fact for number, fact in enumerate(facts) if "question" in fact}
            if self.split() == "dev":
                development = records.own("lifelong-dev")
                asked = {item["fact"]: item for item in development["questions"]}
                untaught = development["untaught"]

            questions = []
            for number, item in asked.items():
                tenth = _TENTHS.get(10 * number // count, "")
                if number < count and (tenth or not only_ends):
                    questions.append(_personal.question(item, tenth))
            if not only_ends:
                questions += _personal.untaught(untaught[: len(untaught) * count // len(facts)])
            nights = []
            for first in range(0, count, _NIGHT):
                nights.append(_personal.fact_chats(facts[first : min(first + _NIGHT, count)], first))
        yield Case("life", nights, self.unseen(questions)[:: self.bench.count("every", 1)], _personal.MAX_TOKENS)
