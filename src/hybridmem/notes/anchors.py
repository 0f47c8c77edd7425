"""What the `anchors` policy is asked: whether to keep a statement, and the key under which to file it (RECALL)."""

from collections.abc import Mapping

from hybridmem.notes.policy import Choice, line

PRIORITIES = ("low", "mid", "high")


def keeping(text: str, tag: str, related: str | None) -> Choice:
    """`related` is the held statement that this one may replace."""
    prompt = line("Said", text) + line("Tag", tag) + line("Held", related)
    return Choice(f"{prompt}Keep:", ("skip", *PRIORITIES, *(["replace"] if related else [])))


def graded(chances: Mapping[str, float]) -> str:
    """The expected priority, as a number, unless the policy would replace. Its doubts then order the facts too."""
    if max(chances, key=chances.__getitem__) == "replace":
        return "replace"
    return str(sum(rank * chances[name] for rank, name in enumerate(("skip", *PRIORITIES), -1)))


def writing(text: str) -> Choice:
    return Choice(f"{line('Said', text)}Topic:")
