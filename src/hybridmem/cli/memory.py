"""Commands that fill a memory, consolidate it, look into its past, and undo that."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from hybridmem import readers
from hybridmem.cli.options import Options, with_options
from hybridmem.cli.output import note, plain, print_json, print_table, show_progress
from hybridmem.errors import HybridmemError, InputError
from hybridmem.records import ForgetPlan, ForgetReport, Head, NoteList, SleepReport
from hybridmem.store import search as index
from hybridmem.store import views
from hybridmem.store.memory import Memory

if TYPE_CHECKING:
    from hybridmem.agent import Agent

_LISTED = 50
_PREVIEWED = ("source", "date", "speakers", "turns")
_SHOWN = (
    *("kind", "id", "text", "note_kind", "before", "corrects", "name", "episode", "source", "date"),
    *("speaker", "speakers", "status", "parent", "digest", "audit"),
)

VersionName = Annotated[str, Argument(help="A version's number, head, or 0 for before the first sleep.")]
Table = tuple[Sequence[str], Sequence[Sequence[object]]]
"""Its headers and its rows."""


@contextmanager
def _agent(options: Options) -> Iterator["Agent"]:
    with show_progress() as progress:
        yield options.agent(options.folder, progress)


def _store(options: Options) -> Memory:
    """Open the store alone, to start quickly. A folder with no memory reads as an empty one, but may be a slip."""
    memory = options.open()
    if not memory.database.path.exists():
        note(f"There is no memory in {memory.folder}.")
    return memory


def _report(options: Options, result: object, *parts: str | Table, otherwise: str = "") -> None:
    """Print the result as JSON, or else its parts. Empty tables are left out, and `otherwise` stands for no parts."""
    if options.json:
        return print_json(result)
    for part in [part for part in parts if isinstance(part, str) or part[1]] or filter(None, [otherwise]):
        if isinstance(part, str):
            print(plain(part))
        else:
            print_table(*part)


def _notes_table(notes: Iterable[Mapping[str, Any]]) -> Table:
    rows = [(row["id"], row["date"][:10], row["text"] + ("" if row["current"] else " (replaced)")) for row in notes]
    return ["Note", "Date", "Text"], rows


def _head_line(head: Head | ForgetReport | SleepReport) -> str:
    return f"The head is version {head.version}, digest {head.digest[:16]}." if head.digest else "The head is empty."


@with_options
def learn(
    options: Options,
    paths: Annotated[list[Path], Argument(help="Chats, exports, text, folders or zips; - is standard input.")],
    dry_run: Annotated[bool, Option("--dry-run", help="Show what would be read, and write nothing.")] = False,
    relearn: Annotated[bool, Option("--relearn", help="Also take back what was forgotten.")] = False,
    encoding: Annotated[str | None, Option(metavar="NAME", help="Of files not in UTF-8. Default: a guess.")] = None,
) -> None:
    """Store and index each conversation or document."""
    table: Table
    if dry_run:
        options.check()
        warnings: list[str] = []
        with show_progress() as progress:
            episodes, skipped = readers.read_paths(paths, progress, encoding, warnings.append)
        previews = [{key: getattr(episode, key) for key in _PREVIEWED} for episode in episodes]
        result: dict[str, Any] = {"episodes": previews, "skipped": skipped, "warnings": warnings}
        rows = [(read.source, len(read.turns), " ".join(read.turns[0].content[:60].split())) for read in episodes]
        table = ["Source", "Turns", "Begins"], rows
    else:
        with _agent(options) as agent:
            result = vars(agent.learn(*paths, relearn=relearn, encoding=encoding))
        table = ["Episode", "Source", "Date"], [(new.id, new.source, new.date[:10]) for new in result["episodes"]]
    for warning in result["warnings"]:
        note(f"Warning: {warning}")
    _report(options, result, table, *(f"Skipped {item.source}: {item.reason}." for item in result["skipped"]))
    if result["episodes"] and not (dry_run or options.json):
        note("Run `hybridmem sleep` to consolidate.")


@with_options
def remember(
    options: Options,
    text: Annotated[str, Argument(help="One fact, in your own words.")],
    date: Annotated[str | None, Option(metavar="WHEN", help="When it was said, as 2026-03-09. Default: now.")] = None,
    replaces: Annotated[str | None, Option(metavar="NOTE", help="The id of a note that it corrects.")] = None,
) -> None:
    """Store one fact, which can be asked about at once."""
    with _agent(options) as agent:
        stored = agent.remember(text, date=date, replaces=replaces)
    _report(options, stored, _notes_table(map(vars, stored.notes)))


@with_options
def sleep(
    options: Options,
    gate: Annotated[str | None, Option(metavar="NAME", help="What scores notes. Default: the memory's.")] = None,
    rehearse: Annotated[bool, Option(help="Without it, no adapter is trained to recite the notes.")] = True,
    limit: Annotated[int | None, Option(min=1, help="Only the oldest this many episodes.")] = None,
    merge: Annotated[bool, Option("--merge", help="Also distil the head into one adapter, with no router.")] = False,
    replay: Annotated[bool, Option("--replay", help="Sleep deeper: rehearse the most surprising passages.")] = False,
) -> None:
    """Consolidate pending episodes into a new version."""
    with _agent(options) as agent:
        report = agent.sleep(gate=gate, rehearse=rehearse, limit=limit, merge=merge, replay=replay)
    parts: list[str | Table] = []
    for decision in report.decisions:
        rows = [(said.action, said.score, said.text, said.reason) for said in decision.highlights()]
        parts.append(f"Episode {decision.episode}: {decision.action} ({decision.reason})")
        parts.append((["Action", "Score", "Note", "Why"], rows))
        more = len(decision.statements) - len(rows)
        parts.append(f"{more} more were dropped; --json lists them.\n" if more else "")
    audit = report.audit
    if audit:
        recited = "" if audit.new_recall is None else f"{audit.new_recall:.0%} of the new notes are recited, "
        harm = audit.general_loss - audit.general_loss_base
        parts.append(f"Audit: {recited}general loss {harm:+.3f} nats against the base.")
    parts.append(f"Notes in the weights: {audit.facts:,}." if audit else "Nothing is pending.")
    _report(options, report, *parts, _head_line(report))


@with_options
def notes(
    options: Options,
    text: Annotated[str | None, Argument(help="List only the best matches for this.")] = None,
    everything: Annotated[bool, Option("--all", help="Add the notes that have been replaced.")] = False,
) -> None:
    """List what the memory remembers."""
    notebook = _store(options).notebook
    if text is None:
        listed = NoteList(notebook.listed(everything))
    else:
        with _agent(options) as agent:
            listed = agent.notes(text, all=everything)
    _report(options, listed, _notes_table(map(vars, listed.notes)), otherwise="There are no such notes.")


@with_options
def context(
    options: Options,
    text: Annotated[str, Argument(help="The message that the other model is to answer.")],
    max_tokens: Annotated[int | None, Option(min=1, help="Default: the setting evidence_tokens.")] = None,
) -> None:
    """Print the standing instructions and notes to put in another model's prompt."""
    with _agent(options) as agent:
        found = agent.context(text, max_tokens=max_tokens)
    if not (found.text or options.json):
        note("The memory has nothing on this that fits.")
    _report(options, found, otherwise=found.text)


@with_options
def log(
    options: Options,
    everything: Annotated[bool, Option("--all", help=f"List more than the latest {_LISTED} of each.")] = False,
) -> None:
    """List the versions, the episodes and the open sessions."""
    history = _store(options).history()
    versions: list[Sequence[object]] = []
    for version in history.versions:
        name = f"{version.id} (head)" if version.id == history.head else version.id
        versions.append((name, version.parent, version.digest[:16], len(version.episodes), version.created))
    episodes: list[Sequence[object]] = []
    for episode in history.episodes:
        status = "rolled back" if episode.rolled_back else episode.status
        episodes.append((episode.id, episode.source, episode.date[:10], episode.tokens, episode.surprise, status))
    sessions = [(chat.id, chat.turns, "saved" if chat.saved else "open", chat.date) for chat in history.sessions]
    parts: list[str | Table] = []
    for headers, rows in (
        (["Version", "Parent", "Digest", "Episodes", "Created"], versions),
        (["Episode", "Source", "Date", "Tokens", "Surprise", "Status"], episodes),
        (["Session", "Turns", "State", "Last spoken"], sessions),
    ):
        shown = rows if everything else rows[-_LISTED:]
        footer = f"The latest {_LISTED} of {len(rows):,}; --all lists them.\n" if len(shown) < len(rows) else ""
        parts += [(headers, shown), footer] if rows else []
    _report(options, history, *parts, otherwise=f"The memory in {options.folder} is empty.")


@with_options
def show(
    options: Options, name: Annotated[str, Argument(metavar="ID", help="An episode's or a note's id, or a version.")]
) -> None:
    """Show an episode word for word, a note with its source, or what a version knows."""
    shown = views.show(_store(options), name)
    parts: list[str | Table] = [f"{key}: {_in_a_line(shown[key])}" for key in _SHOWN if shown.get(key)]
    if shown.get("current") is False:
        parts.append("It has been corrected, or deleted from its file.")
    parts += [f"\n{turn['role']}: {turn['content']}" for turn in shown.get("turns", [])]
    parts += ["", _notes_table(shown.get("notes", []))]
    for decision in shown.get("decisions", []):
        title = f"Version {decision['version']}" if "version" in decision else f"Episode {decision['episode']}"
        parts.append(f"\n{title}: {decision['action']} ({decision['reason']})")
    facts = [(fact["text"], fact["episode"], "\n".join(fact["earlier"])) for fact in shown.get("facts", [])]
    _report(options, shown, *parts, (["Fact", "Episode", "Corrects"], facts))


def _in_a_line(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {round(number, 3)}" for key, number in value.items() if number is not None)
    return ", ".join(value) if isinstance(value, list | tuple) else str(value)


@with_options
def diff(options: Options, old: VersionName, new: VersionName = "head") -> None:
    """Show what changed from one version to another."""
    shown = views.diff(_store(options), old, new)
    lines = [f"+ episode {name}" for name in shown["episodes_added"]]
    lines += [f"- episode {name}" for name in shown["episodes_removed"]]
    lines += [f"+ {text}" for text in shown["facts_added"]] + [f"- {text}" for text in shown["facts_removed"]]
    lines += [f"~ {pair['from']} -> {pair['to']}" for pair in shown["facts_changed"]]
    lines += [f"~ {key}: {was} -> {now}" for key, (was, now) in shown["settings_changed"].items()]
    _report(options, shown, *lines, otherwise="Nothing changed.")


@with_options
def search(options: Options, text: str, limit: Annotated[int, Option(min=1)] = 10) -> None:
    """Search the archive, best match first."""
    hits = index.find(_store(options).database, text, limit)
    rows = [(hit.id, hit.episode, hit.source, hit.role, " ".join(hit.text.split())) for hit in hits]
    table = ["Note", "Episode", "Source", "Role", "Text"], rows
    _report(options, {"results": hits}, table, otherwise="Nothing matches.")


@with_options
def rollback(options: Options, version: VersionName) -> None:
    """Move the head to a version. Rolling back to the later one undoes it."""
    with _agent(options) as agent:
        head = agent.rollback(version)
    _report(options, head, _head_line(head))
    note("Any later episodes are left out of answers and sleeps, until you roll forward or `hybridmem restore`.")


@with_options
def restore(
    options: Options,
    ids: Annotated[list[str] | None, Argument(metavar="ID...", help="Episodes. Default: all of them.")] = None,
) -> None:
    """Take back episodes that were rolled back, for answers and for the next sleep."""
    with _agent(options) as agent:
        names = agent.restore(*ids or ())
    _report(options, {"restored": names}, f"Restored {', '.join(names)}." if names else "Nothing is rolled back.")


@with_options
def forget(
    options: Options,
    ids: Annotated[list[str] | None, Argument(metavar="ID...", help="Notes, episodes or open sessions.")] = None,
    matching: Annotated[str | None, Option(metavar="TEXT", help="All that hold this, in any case.")] = None,
    source: Annotated[str | None, Option(metavar="PATH", help="All from this file or folder.")] = None,
    rebuild: Annotated[bool, Option(help="Without it, the next sleep does the rebuilding.")] = True,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the plan, and erase nothing.")] = False,
) -> None:
    """Erase notes with the words they came from, or whole episodes, and make a new head from the rest."""
    with _agent(options) as agent:
        plan = None if yes and not dry_run else agent.plan_forget(*ids or (), source=source, matching=matching)
    if plan and dry_run:
        return _report(options, plan, *_plan_lines(plan), otherwise="Nothing matches.")
    if plan and plan.losses:
        note("\n".join([*_plan_lines(plan), "Erase this for good? [y/N]"]))
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise InputError("Nothing was forgotten. Answer yes, or pass --yes.")
    token = plan.token if plan else None
    with _agent(options) as agent:
        report = agent.forget(*ids or (), source=source, matching=matching, rebuild=rebuild, token=token)
    if report.warning:
        note(f"Warning: {report.warning}")
    done = f"Forgot {', '.join(report.forgotten)}." if report.forgotten else "Nothing matches, so all is as it was."
    _report(options, report, done, _head_line(report))


def _plan_lines(plan: ForgetPlan) -> list[str]:
    """List all that goes, however long the list."""
    lines = []
    for loss in plan.losses:
        lines.append(f"{'All of' if loss.whole else 'From'} {loss.id}  {loss.source or 'an open session'}")
        lines += ["    " + f'"{words}"'.replace("\n", "\n     ") for words in loss.words]
    if plan.versions:
        lines.append(f"The versions that hold it go too: {', '.join(map(str, plan.versions))}.")
    return lines + [f'Without its correction, this holds again: "{old.text}"' for old in plan.returning]


@with_options
def verify(
    options: Options,
    rebuild: Annotated[bool, Option("--rebuild", help="Also compute the head again, and mend files.")] = False,
) -> None:
    """Check every file against its digest."""
    with _agent(options) as agent:
        report = agent.verify(rebuild=rebuild)
    _report(options, report, *report.repairs, "The memory is whole." if report.ok else "")
    if not report.ok:
        remedy = [] if rebuild else ["`hybridmem verify --rebuild` makes derived files again from the archive."]
        raise HybridmemError("\n".join([*report.faults, *remedy]))


@with_options
def inspect(
    options: Options,
    out: Annotated[Path, Option(metavar="DIR", help="Where index.html goes.")],
    version: VersionName = "head",
    question: Annotated[list[str] | None, Option(help="To trace. Default: one for some of its facts.")] = None,
    sae: Annotated[Path | None, Option(metavar="PATH", help="A sparse autoencoder, in safetensors.")] = None,
    sae_layer: Annotated[int | None, Option(help="The block whose output it encodes.")] = None,
) -> None:
    """Write a page on what a sleep changed inside the model."""
    with _agent(options) as agent:
        shown = agent.inspect(out, version, questions=question or (), sae=sae, sae_layer=sae_layer)
    _report(options, shown, f"Wrote {shown['path']}.")


@with_options
def export(
    options: Options,
    folder: Annotated[Path, Argument(metavar="DIR", help="A new or empty folder.")],
    promoted: Annotated[bool, Option("--promoted", help="Write the promoted LoRA alone, at once.")] = False,
) -> None:
    """Write the head's merged adapter, which is made if it is missing, for PEFT."""
    with _agent(options) as agent:
        path = agent.export(folder, promoted=promoted)
    advice = "Load it with peft.PeftModel.from_pretrained, and use the model's chat template."
    _report(options, {"path": str(path)}, f"Wrote {path}. {advice}")
