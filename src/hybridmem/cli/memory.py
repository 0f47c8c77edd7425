"""Commands that fill a memory, consolidate it, and take it to another model."""

from pathlib import Path
from typing import Annotated

import typer

from hybridmem.cli.options import Options, with_options
from hybridmem.cli.output import note, plain, print_json, print_notes, print_table, show_progress
from hybridmem.readers import read_paths
from hybridmem.records import Skipped, SleepReport

_PREVIEWED = ("source", "date", "speakers", "turns")


@with_options
def learn(
    options: Options,
    paths: Annotated[
        list[Path], typer.Argument(help="Chats, exports, subtitles, text, folders or zips; - is standard input.")
    ],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would be read, and write nothing.")] = False,
    relearn: Annotated[bool, typer.Option("--relearn", help="Also take back what was forgotten.")] = False,
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of the files that are not UTF-8. Default: a guess.")
    ] = None,
) -> None:
    """Store and index each conversation or document."""
    if dry_run:
        return _dry_run(options, paths, encoding)
    with show_progress() as progress:
        report = options.agent(options.folder, progress).learn(*paths, relearn=relearn, encoding=encoding)
    _print_warnings(report.warnings)
    if options.json:
        return print_json(report)
    if report.episodes:
        rows = [(episode.id, episode.source, episode.date[:10]) for episode in report.episodes]
        print_table(["Episode", "Source", "Date"], rows)
        note("Run `hybridmem sleep` to consolidate.")
    return _print_skipped(report.skipped)


def _dry_run(options: Options, paths: list[Path], encoding: str | None) -> None:
    options.check()
    warnings: list[str] = []
    with show_progress() as progress:
        episodes, skipped = read_paths(paths, progress, encoding, warnings.append)
    _print_warnings(warnings)
    if options.json:
        shown = [{key: getattr(episode, key) for key in _PREVIEWED} for episode in episodes]
        return print_json({"episodes": shown, "skipped": skipped, "warnings": warnings})
    rows = [(read.source, len(read.turns), " ".join(read.turns[0].content[:60].split())) for read in episodes]
    print_table(["Source", "Turns", "Begins"], rows)
    return _print_skipped(skipped)


def _print_warnings(warnings: list[str]) -> None:
    for warning in warnings:
        note(f"Warning: {warning}")


def _print_skipped(skipped: list[Skipped]) -> None:
    for item in skipped:
        print(plain(f"Skipped {item.source}: {item.reason}."))


@with_options
def sleep(
    options: Options,
    gate: Annotated[str | None, typer.Option(metavar="NAME", help="What scores notes. Default: the memory's.")] = None,
    rehearse: Annotated[bool, typer.Option(help="Without it, no adapter is trained to recite the notes.")] = True,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the oldest this many episodes.")] = None,
    merge: Annotated[
        bool, typer.Option("--merge", help="Also distil the head into one adapter that answers with no router.")
    ] = False,
    replay: Annotated[
        bool, typer.Option("--replay", help="Sleep deeper: also rehearse the most surprising passages.")
    ] = False,
) -> None:
    """Consolidate pending episodes into a new version."""
    with show_progress() as progress:
        agent = options.agent(options.folder, progress)
        report = agent.sleep(gate=gate, rehearse=rehearse, limit=limit, merge=merge, replay=replay)
    return print_json(report) if options.json else print_sleep(report)


def print_sleep(report: SleepReport) -> None:
    for decision in report.decisions:
        print(f"Episode {decision.episode}: {decision.action} ({decision.reason})")
        rows = [(said.action, said.score, said.text, said.reason) for said in decision.highlights()]
        if rows:
            print_table(["Action", "Score", "Note", "Why"], rows)
        if len(rows) < len(decision.statements):
            print(f"{len(decision.statements) - len(rows)} more were dropped; --json lists them.")
        print()
    audit = report.audit
    if audit:
        parts = [] if audit.new_recall is None else [f"{audit.new_recall:.0%} of the new notes are recited"]
        parts.append(f"general loss {audit.general_loss - audit.general_loss_base:+.3f} nats against the base")
        print(f"Audit: {', '.join(parts)}.")
        print(f"Notes in the weights: {audit.facts:,}.")
    else:
        print("Nothing is pending.")
    if report.digest:
        print(f"The head is version {report.version}, digest {report.digest[:16]}.")


@with_options
def export(
    options: Options,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    promoted: Annotated[bool, typer.Option("--promoted", help="Write the promoted LoRA alone, at once.")] = False,
) -> None:
    """Write the head's merged adapter, which is made if it is missing, for PEFT."""
    with show_progress() as progress:
        written = options.agent(options.folder, progress).export(folder, promoted=promoted)
    if options.json:
        return print_json({"path": str(written)})
    return print(
        plain(f"Wrote {written}. Load it with peft.PeftModel.from_pretrained, and use the model's chat template.")
    )


@with_options
def remember(
    options: Options,
    text: Annotated[str, typer.Argument(help="One fact, in your own words.")],
    date: Annotated[
        str | None, typer.Option(metavar="WHEN", help="When it was said, as in 2026-03-09. Default: now.")
    ] = None,
    replaces: Annotated[str | None, typer.Option(metavar="NOTE", help="The id of a note that it corrects.")] = None,
) -> None:
    """Store one fact, which can be asked about at once."""
    with show_progress() as progress:
        found = options.agent(options.folder, progress).remember(text, date=date, replaces=replaces)
    return print_json(found) if options.json else print_notes(map(vars, found.notes))


@with_options
def context(
    options: Options,
    text: Annotated[str, typer.Argument(help="The message that the other model is to answer.")],
    max_tokens: Annotated[int | None, typer.Option(min=1, help="Default: the setting evidence_tokens.")] = None,
) -> None:
    """Print the standing instructions and notes to put in another model's prompt."""
    with show_progress() as progress:
        found = options.agent(options.folder, progress).context(text, max_tokens=max_tokens)
    if options.json:
        return print_json(found)
    return print(plain(found.text)) if found.text else note("The memory has nothing on this that fits.")
