"""Commands that look into a memory and its past, and undo that."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from hybridmem.cli.options import Options, with_options
from hybridmem.cli.output import note, plain, print_json, print_notes, print_table, show_progress
from hybridmem.errors import HybridmemError, InputError
from hybridmem.records import ForgetPlan, ForgetReport, Head, NoteList
from hybridmem.store import search as index
from hybridmem.store import views
from hybridmem.store.memory import Memory

_LISTED = 50
_SHOWN = (
    *("kind", "id", "text", "note_kind", "before", "corrects", "name", "episode", "source", "date"),
    *("speaker", "speakers", "status", "parent", "digest", "audit"),
)

VersionName = Annotated[str, typer.Argument(help="A version's number, head, or 0 for before the first sleep.")]


@with_options
def log(
    options: Options,
    everything: Annotated[bool, typer.Option("--all", help=f"List more than the latest {_LISTED} of each.")] = False,
) -> None:
    """List the versions, the episodes and the open sessions."""
    history = _open(options).history()
    if options.json:
        return print_json(history)
    versions = []
    for version in history.versions:
        name = f"{version.id} (head)" if version.id == history.head else version.id
        versions.append((name, version.parent, version.digest[:16], len(version.episodes), version.created))
    episodes = []
    for episode in history.episodes:
        status = "rolled back" if episode.rolled_back else episode.status
        episodes.append((episode.id, episode.source, episode.date[:10], episode.tokens, episode.surprise, status))
    sessions = [(chat.id, chat.turns, "saved" if chat.saved else "open", chat.date) for chat in history.sessions]
    _print_latest(["Version", "Parent", "Digest", "Episodes", "Created"], versions, everything)
    _print_latest(["Episode", "Source", "Date", "Tokens", "Surprise", "Status"], episodes, everything)
    _print_latest(["Session", "Turns", "State", "Last spoken"], sessions, everything)
    return None if versions or episodes or sessions else print(plain(f"The memory in {options.folder} is empty."))


def _print_latest(headers: Sequence[str], rows: Sequence[Sequence[object]], everything: bool) -> None:
    shown = rows if everything else rows[-_LISTED:]
    if rows:
        print_table(headers, shown)
        print(f"The latest {_LISTED} of {len(rows):,}; --all lists them.\n" if len(shown) < len(rows) else "")


def _open(options: Options) -> Memory:
    """Open the store to read it. A folder with no memory reads as an empty one, but may be a slip of the finger."""
    memory = options.open()
    if not memory.database.path.exists():
        note(f"There is no memory in {memory.folder}.")
    return memory


@with_options
def notes(
    options: Options,
    text: Annotated[str | None, typer.Argument(help="List only the best matches for this.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Add the notes that have been replaced.")] = False,
) -> None:
    """List what the memory remembers."""
    notebook = _open(options).notebook
    if text is None:
        # The store has it all, which spares importing torch.
        listed = NoteList(notebook.listed(everything))
    else:
        with show_progress() as progress:
            listed = options.agent(options.folder, progress).notes(text, all=everything)
    if options.json:
        return print_json(listed)
    return print_notes(map(vars, listed.notes)) if listed.notes else print("There are no such notes.")


@with_options
def show(
    options: Options,
    name: Annotated[str, typer.Argument(metavar="ID", help="An episode's or a note's id, or a version.")],
) -> None:
    """Show an episode word for word, a note with its source, or what a version knows."""
    shown = views.show(_open(options), name)
    if options.json:
        return print_json(shown)
    for key in _SHOWN:
        if shown.get(key):
            print(plain(f"{key}: {_in_a_line(shown[key])}"))
    if shown.get("current") is False:
        print("It has been corrected, or deleted from its file.")
    for turn in shown.get("turns", []):
        print(plain(f"\n{turn['role']}: {turn['content']}"))
    if shown.get("notes"):
        print()
        print_notes(shown["notes"])
    for decision in shown.get("decisions", []):
        title = f"Version {decision['version']}" if "version" in decision else f"Episode {decision['episode']}"
        print(f"\n{title}: {decision['action']} ({decision['reason']})")
    if shown.get("facts"):
        print()
        rows = [(fact["text"], fact["episode"], "\n".join(fact["earlier"])) for fact in shown["facts"]]
        print_table(["Fact", "Episode", "Corrects"], rows)
    return None


def _in_a_line(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {round(number, 3)}" for key, number in value.items() if number is not None)
    return ", ".join(value) if isinstance(value, list | tuple) else str(value)


@with_options
def diff(options: Options, old: VersionName, new: VersionName = "head") -> None:
    """Show what changed from one version to another."""
    shown = views.diff(_open(options), old, new)
    if options.json:
        return print_json(shown)
    lines = [f"+ episode {name}" for name in shown["episodes_added"]]
    lines += [f"- episode {name}" for name in shown["episodes_removed"]]
    lines += [f"+ {text}" for text in shown["facts_added"]] + [f"- {text}" for text in shown["facts_removed"]]
    lines += [f"~ {pair['from']} -> {pair['to']}" for pair in shown["facts_changed"]]
    lines += [f"~ {key}: {was} -> {now}" for key, (was, now) in shown["settings_changed"].items()]
    return print(plain("\n".join(lines)) or "Nothing changed.")


@with_options
def search(options: Options, text: str, limit: Annotated[int, typer.Option(min=1)] = 10) -> None:
    """Search the archive, best match first."""
    hits = index.find(_open(options).database, text, limit)
    if options.json:
        return print_json({"results": hits})
    rows = [(hit.id, hit.episode, hit.source, hit.role, " ".join(hit.text.split())) for hit in hits]
    return print_table(["Note", "Episode", "Source", "Role", "Text"], rows) if rows else print("Nothing matches.")


@with_options
def rollback(options: Options, version: VersionName) -> None:
    """Move the head to a version. Rolling back to the later one undoes it."""
    with show_progress() as progress:
        head = options.agent(options.folder, progress).rollback(version)
    if options.json:
        return print_json(head)
    _print_head(head)
    return note("Any later episodes are left out of answers and sleeps, until you roll forward or `hybridmem restore`.")


@with_options
def restore(
    options: Options,
    ids: Annotated[list[str] | None, typer.Argument(metavar="ID...", help="Episodes. Default: all of them.")] = None,
) -> None:
    """Take back episodes that were rolled back, for answers and for the next sleep."""
    with show_progress() as progress:
        restored = options.agent(options.folder, progress).restore(*ids or ())
    if options.json:
        return print_json({"restored": restored})
    return print(f"Restored {', '.join(restored)}." if restored else "Nothing is rolled back.")


@with_options
def forget(
    options: Options,
    ids: Annotated[list[str] | None, typer.Argument(metavar="ID...", help="Notes, episodes or open sessions.")] = None,
    matching: Annotated[str | None, typer.Option(metavar="TEXT", help="All that hold this, in any case.")] = None,
    source: Annotated[str | None, typer.Option(metavar="PATH", help="All from this file or folder.")] = None,
    rebuild: Annotated[bool, typer.Option(help="Without it, the next sleep does the rebuilding.")] = True,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan, and erase nothing.")] = False,
) -> None:
    """Erase notes with the words they came from, or whole episodes, and make a new head from the rest."""
    with show_progress() as progress:
        agent = options.agent(options.folder, progress)
        plan = None if yes and not dry_run else agent.plan_forget(*ids or (), source=source, matching=matching)
    if plan and dry_run:
        return print_json(plan) if options.json else print(plain(_described(plan) or "Nothing matches."))
    if plan and plan.losses:
        note(_described(plan))
        note("Erase this for good? [y/N]")
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise InputError("Nothing was forgotten. Answer yes, or pass --yes.")
    with show_progress() as progress:
        token = plan.token if plan else None
        agent = options.agent(options.folder, progress)
        report = agent.forget(*ids or (), source=source, matching=matching, rebuild=rebuild, token=token)
    if report.warning:
        note(f"Warning: {report.warning}")
    if options.json:
        return print_json(report)
    print(
        f"Forgot {', '.join(report.forgotten)}." if report.forgotten else "Nothing matches, so nothing was forgotten."
    )
    return _print_head(report)


def _described(plan: ForgetPlan) -> str:
    """List all that goes, however long the list."""
    lines = []
    for loss in plan.losses:
        lines.append(f"{'All of' if loss.whole else 'From'} {loss.id}  {loss.source or 'an open session'}")
        lines += ["    " + f'"{words}"'.replace("\n", "\n     ") for words in loss.words]
    if plan.versions:
        lines.append(f"The versions that hold it go too: {', '.join(map(str, plan.versions))}.")
    lines += [f'Without its correction, this holds again: "{old.text}"' for old in plan.returning]
    return "\n".join(lines)


def _print_head(head: Head | ForgetReport) -> None:
    print(f"The head is version {head.version}, digest {head.digest[:16]}." if head.digest else "The head is empty.")


@with_options
def verify(
    options: Options,
    rebuild: Annotated[bool, typer.Option("--rebuild", help="Also compute the head again, and mend files.")] = False,
) -> None:
    """Check every file against its digest."""
    with show_progress() as progress:
        report = options.agent(options.folder, progress).verify(rebuild=rebuild)
    if options.json:
        print_json(report)
    else:
        print(plain("\n".join([*report.repairs, *(["The memory is whole."] if report.ok else [])])))
    if not report.ok:
        remedy = [] if rebuild else ["`hybridmem verify --rebuild` makes derived files again from the archive."]
        raise HybridmemError(plain("\n".join([*report.faults, *remedy])))


@with_options
def inspect(
    options: Options,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where index.html goes.")],
    version: VersionName = "head",
    question: Annotated[list[str] | None, typer.Option(help="To trace. Default: one for some of its facts.")] = None,
    sae: Annotated[Path | None, typer.Option(metavar="PATH", help="A sparse autoencoder, in safetensors.")] = None,
    sae_layer: Annotated[int | None, typer.Option(help="The block whose output it encodes.")] = None,
) -> None:
    """Write a page on what a sleep changed inside the model."""
    with show_progress() as progress:
        agent = options.agent(options.folder, progress)
        shown = agent.inspect(out, version, questions=question or (), sae=sae, sae_layer=sae_layer)
    return print_json(shown) if options.json else print(plain(f"Wrote {shown['path']}."))
