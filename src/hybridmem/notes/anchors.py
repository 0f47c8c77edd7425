"""What the `anchors` policy is asked: whether to keep a statement, and the key under which to file it (RECALL)."""

from hybridmem.notes.policy import Choice, line

PRIORITIES = ("low", "mid", "high")


def keeping(text: str, tag: str, related: str | None) -> Choice:
    """`related` is the held statement that this one may replace."""
    prompt = line("Said", text) + line("Tag", tag) + line("Held", related)
    return Choice(f"{prompt}Keep:", ("skip", *PRIORITIES, *(["replace"] if related else [])))


def writing(text: str) -> Choice:
    return Choice(f"{line('Said', text)}Topic:")
