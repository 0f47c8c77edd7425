"""How the evidence is put to a reader and to the judge."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import PurePath

from hybridmem.recall import relative_times
from hybridmem.recall.judge import Excerpt
from hybridmem.records import DOCUMENT, REFUSAL, Note, Turn

INSTRUCTIONS = (
    "Answer each question from the latest records that you were given. Reply in one sentence that repeats the "
    "question, with the answer in bold. Records are oldest first. A later line overrules an earlier one, and also "
    f"what you know yourself. Never guess: unless they say it of this very person or thing, reply: {REFUSAL}"
)
# A small model follows examples where it ignores rules.
_EXAMPLE_RECORDS = """Records:
[4 March 2021]
User: My aunt Wren keeps newts. My barge is moored at Ely. I have two oars. The hut needs a door, a stove and tar.
[9 June 2021]
User: Ely got too noisy, so it's Goole for the barge. Hut door is on. Wren brought me an oar from our Riga trip.
[chat.txt, 2 May 2022]
Ola: I sold my oboe last week (the week before 2 May 2022).
[6 May 2022]
User: Lit the hut's stove! I loved Oslo."""
EXAMPLES = (
    (f"{_EXAMPLE_RECORDS}\n\nQuestion: Where is my barge?", "Your barge is at **Goole**."),
    ("Question: What does my uncle keep?", REFUSAL),
    ("Question: When did Ola sell her oboe?", "Ola sold her oboe **the week before 2 May 2022**."),
    ("Question: how many oars do i have", "You had two oars and Wren brought one, so you have **3** oars."),
    ("Question: Is my barge still at Ely?", "**No**, your barge is now at **Goole**."),
    ("Question: What colour is the hut's door?", REFUSAL),
    ("Question: Which places have I been to?", "You have been to **Riga and Oslo**."),
    ("Question: back to the hut, where was I", "Next you are going to **tar the hut**."),
)
ASSISTANT = "Assistant: "
RECORDS = "Records of another user, in place of those:\n"
EVIDENCE_END = "\n\n"
"""No listing holds a blank line."""

_BEFORE_CHARACTERS = 200


def turns(
    question: str, evidence: Sequence[Note], history: Sequence[Turn] = (), latest: Note | None = None
) -> list[Turn]:
    """Build the conversation that asks a reader this question. In a chat, it may lean on the exchange before."""
    conversation = [Turn("system", INSTRUCTIONS)]
    for asked, answered in EXAMPLES:
        conversation += [Turn("user", asked), Turn("assistant", answered)]
    lines = [f"{turn.role.capitalize()}, just now: {turn.content[-_BEFORE_CHARACTERS:]}" for turn in history[-2:]]
    if latest:
        lines.append(f"The latest line on this is: {_indented(_dated(latest))}")
    lines.append(f"Question: {question}")
    return [*conversation, Turn("user", RECORDS + listing(evidence) + EVIDENCE_END + "\n".join(lines))]


def listing(evidence: Sequence[Note]) -> str:
    """Write the notes out as a transcript, under a heading for each source and day."""
    lines = []
    previous = None
    for note in evidence:
        is_new = previous is None or heading(note) != heading(previous)
        if is_new:
            lines.append(f"[{heading(note)}]")
        follows = previous is not None and note.before.endswith(previous.text[-_BEFORE_CHARACTERS // 2 :])
        if previous and follows and not is_new and note.role != DOCUMENT and note.turn == previous.turn:
            lines[-1] += f" {_indented(_dated(note))}"
        else:
            if before(note) and not follows and is_reply(note):
                lines.append(_indented(before(note)))
            lines.append(_indented(said(note)))
        previous = note
    return "\n".join(lines)


def is_reply(note: Note) -> bool:
    """Tell whether a note needs the line before it. Any other line before is a note too, and may be found itself."""
    return note.before.startswith(ASSISTANT) or note.before.endswith("?")


def heading(note: Note) -> str:
    """Say where and when a note was said. A file's day is given only if the file states it."""
    if note.role != DOCUMENT:
        return day(note)
    return f"{title(note)}, {day(note)}" if note.local else title(note)


def title(note: Note) -> str:
    return " ".join((note.title or PurePath(note.source).name).split())


def day(note: Note) -> str:
    return relative_times.written(datetime.fromisoformat(note.local or note.date))


def said(note: Note) -> str:
    """Give a note with its speaker or its name, and with what it corrects, since a correction may be a bare value."""
    text = f"{note.name if note.kind == 'code' and note.name else speaker(note)}: {_dated(note)}"
    return f'{text} (in place of "{note.corrects}")' if note.corrects else text


def before(note: Note) -> str:
    """Give the end of the line before a note, with its speaker. A definition in code stands alone."""
    if note.kind == "code" or not note.before:
        return ""
    label, colon, line = note.before.partition(": ")
    if not colon or (note.role == DOCUMENT and not note.speaker):
        return f"Text: {note.before[-_BEFORE_CHARACTERS:]}"
    return f"{label}: {line[-_BEFORE_CHARACTERS:]}"


def excerpt(note: Note) -> Excerpt:
    """Give a note as the judge reads it. A correction follows the words that it corrects."""
    lead = f"User: {note.corrects}\nUser: sorry, I meant " if note.corrects else ""
    return Excerpt(lead or f"{before(note)}\n{speaker(note)}: ".lstrip(), note.text)


def speaker(note: Note) -> str:
    return note.speaker or ("Text" if note.role == DOCUMENT else "User")


def _dated(note: Note) -> str:
    if note.role == DOCUMENT and not note.local:
        return note.text
    return relative_times.dated(note.text, datetime.fromisoformat(note.local or note.date))


def _indented(text: str) -> str:
    """Indent all lines but the first, so that no stored line can pass for a heading or a speaker's turn."""
    return "\n ".join(text.splitlines())
