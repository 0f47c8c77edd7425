"""The page in a real browser, on the tiny model."""

import json
import shutil
import threading
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
import servers
from page_server import serving

import documents
from hybridmem.agent import Agent, exchanges, sleeping
from hybridmem.errors import AuditError, DamageError, InputError
from hybridmem.records import Turn
from support import DATA

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = [
    pytest.mark.skipif(CHROMIUM is None, reason="there is no Chromium on PATH"),
    pytest.mark.usefixtures("brief"),
]

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
PATIENCE_MS = 90_000


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("memories")) as served:
        yield served


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE_MS)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@pytest.fixture
def visit(browser, served):
    """Opens a memory. No script may fail, break the page's policy, or ask anything of another server."""
    contexts = {}
    faults = []

    def open_memory(memory, view="notes", url=served.url, width=1100, zone="UTC"):
        if zone not in contexts:
            # Without a GPU, a moving progress bar costs more than the work that it stands for.
            contexts[zone] = browser.new_context(reduced_motion="reduce", locale="en-GB", timezone_id=zone)
        page = contexts[zone].new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.set_viewport_size({"width": width, "height": 760})
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda line: faults.extend([line.text] * ("Content Security Policy" in line.text)))
        page.on("request", lambda sent: faults.extend([sent.url] * (not sent.url.startswith((url, f"blob:{url}")))))
        if memory:
            page.add_init_script(f"localStorage.memory ??= {json.dumps(memory)}")
        page.goto(f"{url}/#{view}")
        return page

    yield open_memory
    for context in contexts.values():
        context.close()
    assert not faults


@pytest.fixture
def held(monkeypatch):
    """Holds a function at a quarter of its progress until the block ends. It then goes on, or raises `error`."""

    @contextmanager
    def hold(module, name, progress_of, error=None):
        real = getattr(module, name)
        released = threading.Event()

        def waiting(*arguments, **options):
            while not released.wait(0.02):
                progress_of(*arguments)("Working", 1, 4)
            if error:
                raise error
            return real(*arguments, **options)

        with monkeypatch.context() as patch:
            patch.setattr(module, name, waiting)
            try:
                yield
            finally:
                released.set()

    return hold


def press(within, name):
    within.get_by_role("button", name=name).first.click()


def go(page, view):
    page.get_by_role("navigation", name="Sections").get_by_role("link", name=view).click()


def poll(page):
    """Spare the wait for the page's next look at the memory."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def switch(page, memory):
    page.locator("#choose").click()
    page.get_by_label("Name", exact=True).fill(memory)
    page.keyboard.press("Enter")
    expect(page.locator("#chosen")).to_have_text(memory)


def facts(page, name="Notes"):
    return page.get_by_role("list", name=name, exact=True).locator(".fact")


def drop(page, name, content, wait=True):
    card = page.locator(".upload").nth(page.locator(".upload").count())
    content = content.encode() if isinstance(content, str) else bytes(content)
    page.locator("[type=file]").set_input_files({"name": name, "mimeType": "text/plain", "buffer": content})
    expect(card).to_contain_text("Dismiss" if wait else "Stop")
    return card


def say(page, text, wait=True):
    exchange = page.locator(".exchange").nth(page.locator(".exchange").count())
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")
    expect(exchange.locator(".grounds") if wait else exchange).to_be_visible()
    return exchange


def confirm_forget(page):
    press(page, "Forget for good")
    press(page, "Done")


def downloaded(page, button):
    with page.expect_download() as download:
        press(page, button)
    return download.value.path().read_text()


def streamed(*parts):
    return 200, {"Content-Type": "text/event-stream"}, list(parts)


@pytest.fixture(scope="module")
def upstream():
    with servers.upstream() as other:
        other.usual = lambda body: streamed(servers.event({"content": "Noted."}, "stop"), b"data: [DONE]\n\n")
        yield other


@pytest.fixture(scope="module")
def proxy(upstream, tmp_path_factory):
    """A server whose replies a test can hold up or break."""
    with serving(tmp_path_factory.mktemp("proxied"), upstream=upstream.url) as proxy:
        yield proxy


def test_a_file_is_learned_searched_corrected_and_forgotten(visit, served):
    page = visit("quick")
    page.get_by_role("link", name="Add files").click()
    expect(drop(page, "<i>.txt", "My hen is Dot. I type <b>so</b>.")).to_contain_text("Learned 1 source.")

    go(page, "Notes")
    expect(facts(page)).to_have_text(["I type <b>so</b>.", "My hen is Dot."])
    page.get_by_role("searchbox").fill("hen")
    expect(facts(page)).to_have_text(["My hen is Dot."])
    expect(page.locator(".note").first.get_by_role("link")).to_have_text("<i>.txt")

    press(page, "Correct: My hen")
    page.get_by_label("What is true").fill("My hen is Peg.")
    page.keyboard.press("Enter")
    expect(facts(page)).to_have_text(["My hen is Peg."])
    expect(page.locator(".earlier s")).to_have_text(["My hen is Dot."])

    press(page, "Forget: My hen")
    expect(page.locator("dialog blockquote")).to_have_text(["My hen is Peg."])
    expect(page.locator(".returning li")).to_have_text(["My hen is Dot."])
    # The second click lands on whatever takes the button's place.
    page.get_by_role("button", name="Forget for good").dblclick()
    record = downloaded(page, "Download the record")
    assert "Peg" not in record and len(json.loads(record)["losses"][0]["notes"]) == 1
    assert served.texts("quick") == ["My hen is Dot.", "I type <b>so</b>."]


def test_what_is_said_with_remember_off_is_never_stored(visit, proxy, upstream):
    page = visit("private", "chat", proxy.url)
    box = page.get_by_label("Remember this chat")
    ticked = threading.Event()
    upstream.replies.append(streamed(lambda _: ticked.wait(60), servers.event({"content": "So, 4482."}, "stop")))
    box.uncheck()
    exchange = say(page, "My PIN is 4482.", wait=False)
    box.check()
    ticked.set()
    expect(exchange).to_contain_text("Not from the memory")
    expect(exchange).to_contain_text("Not remembered")
    say(page, "Ada rows.")
    assert "4482" not in json.dumps(upstream.requests[-1].body)

    # Nor is it once it stands between two messages that are.
    box.uncheck()
    say(page, "My code is 9917.")
    assert "4482" in json.dumps(upstream.requests[-1].body)
    box.check()
    say(page, "Bees hum.")
    assert proxy.texts("private") == ["Ada rows.", "Bees hum."]


def test_remember_stays_off_after_a_reload_in_another_memory_and_in_another_tab(visit):
    page = visit("box", "chat")
    box = page.get_by_label("Remember this chat")
    box.uncheck()
    switch(page, "other-box")
    expect(box).not_to_be_checked()
    other = visit("box", "chat").get_by_label("Remember this chat")
    expect(other).not_to_be_checked()
    other.check()
    page.reload()
    expect(box).not_to_be_checked()


@pytest.mark.parametrize(("zone", "instant"), [("America/New_York", "31 Dec 2023"), ("Asia/Tokyo", "1 Jan 2024")])
def test_a_day_is_the_one_in_the_file(visit, zone, instant):
    page = visit(zone.replace("/", "-"), "sources", zone=zone)
    files = {
        "utc.json": '[{"role": "user", "content": "Hello.", "timestamp": "2024-01-01T01:00:00Z"}]',
        "chat.txt": "31/12/2024, 20:00 - Tom: Hi.",
        "a.eml": bytes(documents.mail("Hay.", date="Mon, 30 Jun 2025 23:00:00 -0800")),
        "note.md": "---\ndate: 2026-05-14\n---\nAda rows.",
    }
    drop(page, "all.zip", documents.zipped(files))
    # Only a time that a service wrote in UTC is shown by the browser's clock.
    expect(page.locator(".source time")).to_have_text(["14 May 2026", "30 Jun 2025", "31 Dec 2024", instant])
    go(page, "Notes")
    expect(page.locator(".note time")).to_have_text(["14 May 2026", *["30 Jun 2025"] * 2, "31 Dec 2024", instant])


def test_nothing_is_moved_or_erased_that_was_not_shown(visit, served):
    def chat(text):
        exchanges.store(served.memories.agent("stale").runtime, [Turn("user", text)], datetime.now(UTC), "")

    for text in ("Ada rows.", "Bees hum."):
        chat(text)
        served.sleep("stale")
    served.post("stale", "rollback", version=1)
    page = visit("stale", "versions")
    dialog = page.get_by_role("dialog")
    press(page, "Restore version 2")
    expect(dialog).to_contain_text("Sources added")
    chat("Cats nap.")
    served.sleep("stale")
    press(dialog, "Restore")
    expect(dialog.get_by_role("alert")).to_contain_text("nothing was moved")
    expect(dialog.get_by_role("link")).to_have_text(["Chat: “Bees hum.”", "Chat: “Cats nap.”"])
    assert served.get("stale", "overview").json()["head"] == 3

    # Another client's rollback counts as a sleep does.
    served.post("stale", "rollback", version=1)
    press(dialog, "Restore")
    expect(dialog.get_by_role("link")).to_have_text(["Chat: “Bees hum.”"])
    press(dialog, "Restore")
    expect(page.locator(".head h2")).to_contain_text("Version 2")

    served.remember("stale", "The gate code is 771204.")
    go(page, "Notes")
    press(page, "Forget: The gate code")
    expect(dialog.locator("blockquote")).to_have_count(1)
    chat("Is 771204 easy to guess?")
    press(dialog, "Forget for good")
    expect(dialog.get_by_role("alert")).to_contain_text("nothing was erased")
    expect(dialog.locator("blockquote")).to_have_text(["The gate code is 771204.", "Is 771204 easy to guess?"])
    confirm_forget(page)
    assert "771204" not in str(served.texts("stale"))


def test_a_file_that_is_dropped_again_updates_its_source(visit, served):
    page = visit("edits", "sources")
    drop(page, "notes.txt", "Ada rows.\nBees hum.\nThe shed code is 5512.\nCats nap.")
    expect(drop(page, "notes.txt", "Ada rows.\nBees hum.\nThe shed code is 5512.\nDogs dig.")).to_contain_text(
        "Updated"
    )
    expect(page.locator(".source h3")).to_have_text(["notes.txt"])
    go(page, "Notes")
    press(page, "Forget: The shed code")
    confirm_forget(page)
    expect(facts(page)).to_have_text(["Dogs dig.", "Bees hum.", "Ada rows."])

    # What was forgotten stays out of a later edit, until that is asked for.
    go(page, "Sources")
    card = drop(page, "notes.txt", "Ada rows.\nBees hum.\nThe shed code is 5512.\nDogs dig.\nEels swim.")
    expect(card).to_contain_text("left out as forgotten")
    assert "5512" not in str(served.texts("edits"))
    press(card, "Learn what was forgotten too")
    expect(page.locator(".source")).to_contain_text("5 notes")

    # Another file of the same name is no edit, unless the user says so.
    card = drop(page, "notes.txt", "Figs ripen.")
    press(card, "Keep both")
    expect(page.locator(".source h3")).to_have_text(["notes (2).txt", "notes.txt"])
    press(drop(page, "notes (2).txt", "Goats climb."), "Replace it")
    expect(page.locator(".opening").first).to_have_text("Goats climb.")
    go(page, "Notes")
    expect(facts(page).first).to_have_text("Goats climb.")
    expect(facts(page)).to_have_count(6)


def test_a_forget_leaves_the_neighbours_in_view_and_warns_of_what_returns(visit, served):
    *_, old = served.remember("near", "Ada rows. My PIN is 4471. I live in Leeds.")
    served.remember("near", "I live in York.", replaces=old["id"])
    served.sleep("near")
    page = visit("near", f"sources/{old['episode']}")
    press(page, "Forget: My PIN")
    expect(page.get_by_role("dialog")).to_contain_text("Version 1 held this")
    expect(page.locator(".returning")).to_have_count(0)
    press(page, "Forget for good")
    page.get_by_label("Include the erased words").check()
    record = json.loads(downloaded(page, "Download the record"))
    assert (record["erased_versions"], record["losses"][0]["words"]) == ([1], ["My PIN is 4471."])
    press(page, "Done")
    expect(facts(page, "Lines")).to_have_text(["Ada rows.", "I live in Leeds."])
    page.reload()
    expect(facts(page, "Lines")).to_have_count(2)

    go(page, "Sources")
    expect(page.get_by_role("region", name="Sleep")).to_contain_text("Version 2")
    press(page, "Forget Added directly: “I live in York.”")
    expect(page.locator(".returning li")).to_have_text(["I live in Leeds."])


def test_a_failed_message_says_whether_it_was_stored(visit, proxy, upstream):
    page = visit("failing", "chat", proxy.url)
    upstream.replies += [(500, {}, [b"{}"]), streamed(servers.event({"content": "Half"})), (500, {}, [b"{}"])]
    for text in ("Ada rows.", "Bees hum."):
        exchange = say(page, text)
        expect(exchange.get_by_role("alert")).to_be_visible()
        expect(facts(exchange, "Stored lines")).to_have_text([text])
    page.get_by_label("Remember this chat").uncheck()
    expect(say(page, "Cats nap.")).to_contain_text("was not stored")
    page.get_by_label("Remember this chat").check()
    page.context.set_offline(True)
    expect(say(page, "Dogs dig.")).to_contain_text("may have been stored")
    expect(page.get_by_label("Message")).to_have_value("Dogs dig.")
    assert proxy.texts("failing") == ["Ada rows.", "Bees hum."]


def test_sources_have_titles_are_searched_and_are_forgotten_by_the_file(visit, served):
    def chat(title, text):
        return {"uuid": f"id-{len(text)}", "name": title, "chat_messages": [{"sender": "human", "text": text}]}

    page = visit("titles", "sources")
    drop(page, "chatgpt.json", (DATA / "chatgpt/conversations.json").read_bytes())
    drop(page, "claude.json", json.dumps([chat("Rowing", "Ada rows."), chat("Hives", "The bees hum.")]))
    drop(page, "s01e30.srt", "1\n00:00:01,000 --> 00:00:02,000\nMARA: It is gone.\n")
    names = page.locator(".source h3 a")
    title = json.loads((DATA / "chatgpt/conversations.json").read_bytes())[0]["title"]
    expect(names).to_have_text(["Season 1, episode 30 (s01e30)", "Hives", "Rowing", title])
    for text, wanted in (("hiv", ["Hives"]), ("quillfeather", [title]), ("claude.js", ["Hives", "Rowing"])):
        page.get_by_role("searchbox").fill(text)
        expect(names).to_have_text(wanted)
    press(page, "Forget all of claude.json")
    expect(page.locator(".loss b")).to_have_text(["Rowing", "Hives"])
    confirm_forget(page)
    page.get_by_role("searchbox").fill("")
    expect(names).to_have_count(2)


def test_an_upload_s_progress_and_error_stay_when_the_memory_is_switched(visit, served, held):
    page = visit("first", "sources")
    with held(Agent, "learn_episodes", lambda agent, *_: agent.progress):
        card = drop(page, "a.txt", "Ada rows.", wait=False)
        bad = drop(page, "bad.pdf", "%PDF-1.4 no", wait=False)
        switch(page, "second")
        expect(card).to_contain_text("a.txt to first")
        expect(card).to_contain_text("25%")
    expect(card).to_contain_text("Learned 1 source.")
    expect(bad.get_by_role("alert")).to_contain_text("PDF")
    switch(page, "first")
    expect(bad.get_by_role("alert")).to_be_visible()
    assert (served.texts("first"), served.texts("second")) == (["Ada rows."], [])


def test_a_sleep_s_progress_and_failure_belong_to_its_memory(visit, served, held):
    served.remember("sleeper", "Ada rows.")
    page = visit("sleeper")
    panel = page.get_by_role("region", name="Sleep")
    with held(sleeping, "sleep", lambda runtime, *_: runtime.progress, AuditError("It would do harm.")):
        panel.get_by_role("button", name="Sleep now").dblclick()
        expect(panel).to_contain_text("Working… 25%")
        switch(page, "awake")
        expect(panel).to_contain_text("No version yet")
    switch(page, "sleeper")
    expect(panel.get_by_role("alert")).to_contain_text("It would do harm.")


def test_the_panel_recovers_when_the_server_restarts_during_a_sleep(visit, held, tmp_path):
    with held(sleeping, "sleep", lambda runtime, *_: runtime.progress), serving(tmp_path) as first:
        first.remember("restart", "Ada rows.")
        page = visit("restart", url=first.url)
        panel = page.get_by_role("region", name="Sleep")
        press(panel, "Sleep now")
        expect(panel).to_contain_text("25%")
    poll(page)
    expect(page.locator("#offline")).to_contain_text("cannot be reached")
    with serving(tmp_path, port=int(first.url.rpartition(":")[2])):
        poll(page)
        expect(page.get_by_role("alert")).to_have_count(0)
        expect(panel.get_by_role("button", name="Sleep now")).to_be_enabled()


def test_a_double_click_sends_one_message_and_does_not_stop_its_reply(visit, proxy, upstream):
    page = visit("double", "chat", proxy.url)
    clicked = threading.Event()
    upstream.replies.append(streamed(lambda _: clicked.wait(60), servers.event({"content": "Whole."}, "stop")))
    page.get_by_label("Message").fill("Ada rows.")
    page.get_by_role("button", name="Send").dblclick()
    clicked.set()
    expect(page.locator(".bubble")).to_have_text(["Ada rows.", "Whole."])


def test_new_facts_sleep_alone_after_a_rollback_and_each_decision_is_shown(visit, served):
    served.remember("undone", "Ada rows.")
    served.sleep("undone")
    served.post("undone", "rollback", version=0)
    served.remember("undone", "Bees hum.")
    page = visit("undone", "sources")
    press(page, "Sleep now")
    expect(page.get_by_role("region", name="Sleep")).to_contain_text("Version 2")
    (decision,) = served.get("undone", "show/2").json()["decisions"]
    label = {"promote": "Promoted", "merge": "Merged", "drop": "Left to decay"}[decision["action"]]
    shown = f"{label} {decision['reason'].removeprefix(label.lower() + ', ')}"
    expect(page.locator(".fate")).to_contain_text([shown, "Rolled back"])

    page.get_by_role("link", name="1 source rolled back").click()
    expect(page.locator(".opening")).to_have_text(["Ada rows."])
    press(page, "Bring back Added")
    press(page.get_by_role("dialog"), "Bring back")
    page.get_by_label("Only rolled back").uncheck()
    expect(page.locator(".fate").last).to_contain_text("Waiting for sleep")
    go(page, "Versions")
    expect(page.locator(".head .decision")).to_have_text([shown])


def test_errors_say_what_to_do_on_the_page(visit, served, monkeypatch):
    page = visit("advice", "sources")
    drop(page, "a.txt", "Ada rows.")
    press(page, "Forget a.txt")
    confirm_forget(page)
    expect(drop(page, "a.txt", "Ada rows.")).to_contain_text("Learn what was forgotten too")
    expect(drop(page, "b.txt", "Ma sœur habite à Besançon.".encode("cp1252"))).to_contain_text("Save it as UTF-8.")
    expect(drop(page, "c.txt", b"\1\2" * 99)).to_contain_text("Save it as UTF-8.")
    assert "--" not in page.locator("main").text_content()

    go(page, "Notes")
    press(page, "Correct: Ma")
    served.post("advice", "forget", matching="habite")
    page.get_by_label("What is true").fill("Bees hum.")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("It is no longer there.")
    page.keyboard.press("Escape")

    go(page, "Sources")
    for error, passed_on in ((DamageError("A file is damaged."), True), (InputError("It is too long."), False)):

        def fail(*_, error=error, **__):
            raise error

        monkeypatch.setattr(Agent, "learn_episodes", fail)
        assert ("whoever runs the server" in drop(page, "d.txt", "Cats nap.").text_content()) == passed_on


def test_a_reply_shows_the_lines_that_it_cites_or_that_it_is_not_from_the_memory(visit, served):
    served.remember("talk", "My tortoise is called Marzipan. Bees hum.")
    page = visit("talk", "chat")
    exchange = say(page, "What is my tortoise called?")
    expect(exchange.locator(".grounds > .tag")).to_contain_text("From the memory")
    expect(facts(exchange, "Cited lines")).to_have_text(["My tortoise is called Marzipan."])
    expect(say(page, "Where does my brother work?").locator(".grounds")).to_have_text("Not from the memory")


def test_an_upstream_s_reply_shows_the_lines_that_it_was_given_and_what_was_masked(visit, proxy):
    proxy.remember("given", "My tortoise is called Marzipan.")
    page = visit("given", "chat", proxy.url)
    expect(facts(say(page, "What is my tortoise called?"), "Cited lines")).to_have_text(
        ["My tortoise is called Marzipan."]
    )
    expect(say(page, f"Use ghp_{'aB3' * 12} here.")).to_contain_text("masked")


@pytest.mark.slow
def test_notes_are_paged_and_found_by_meaning(visit, served):
    boxes = served.remember("many", " ".join(f"Box {number} is full." for number in range(30)), date="2026-03-09T12:00")
    (old,) = served.remember("many", "I keep tortoises.", date="2026-01-01")
    served.remember("many", "I keep parrots.", date="2026-02-01", replaces=old["id"])
    page = visit("many")
    expect(facts(page)).to_have_count(25)
    press(page, "Older")
    expect(facts(page)).to_have_text([*(note["text"] for note in boxes[::-1][25:]), "I keep parrots."])

    page.get_by_role("searchbox").fill("talking parrots")
    expect(page.get_by_text("No note has these words.")).to_be_visible()
    expect(facts(page, "Close in meaning").first).to_have_text("I keep parrots.")
    page.get_by_role("searchbox").fill("keep")
    page.get_by_label("Show replies and replaced").check()
    expect(facts(page)).to_have_text(["I keep parrots.", "I keep tortoises."])
    expect(page.locator(".note", has_text="Replaced").locator(".fact")).to_have_text(["I keep tortoises."])


@pytest.mark.slow
def test_files_are_dropped_on_any_view(visit):
    files = {
        "report.pdf": documents.pdf(["Bees hum."]),
        "both.zip": documents.zipped({"a.txt": "Ada.", "b": "\1\2" * 9}),
    }
    page = visit("drops")
    expect(page.get_by_text("There are no notes to show")).to_be_visible()
    dropped = page.evaluate_handle(
        """files => {
            const dropped = new DataTransfer();
            for (const [name, bytes] of files) dropped.items.add(new File([new Uint8Array(bytes)], name));
            dropped.items.add(new File([new Uint8Array(33 << 20)], "huge.txt"));
            return dropped;
        }""",
        [[name, list(content)] for name, content in files.items()],
    )
    page.dispatch_event("main", "dragover", {"dataTransfer": dropped})
    expect(page.get_by_text("Drop files to learn them")).to_be_visible()
    page.dispatch_event("#dropping", "drop", {"dataTransfer": dropped})
    expect(page.locator(".upload")).to_contain_text(["Learned 1 source.", "1 skipped", "over 32 MiB"])
    expect(page.locator(".source h3")).to_have_text(["both.zip/a.txt", "report.pdf"])


@pytest.mark.slow
def test_versions_show_changes_and_snapshots_and_the_weights_answer(visit, served):
    (old,) = served.remember("past", "I live in Leeds.")
    served.post("past", "sleep")
    served.remember("past", "I live in York.", replaces=old["id"])
    served.remember("past", "My tortoise is called Marzipan.")
    served.post("past", "sleep")
    page = visit("past", "versions")
    page.get_by_text("What changed").first.click()
    expect(page.locator(".added")).to_have_text(["My tortoise is called Marzipan."])
    expect(page.locator(".updated")).to_have_text(["I live in Leeds. I live in York."])

    press(page, "Snapshot of version 2")
    expect(page.locator("dialog .bars")).to_contain_text("down_proj")
    expect(page.locator("dialog .verdicts li")).to_have_count(2)
    assert "What sleep 2 changed" in downloaded(page, "Download the full report")
    page.keyboard.press("Escape")

    go(page, "Notes")
    expect(page.locator(".note .tag")).to_have_text(["In the weights"] * 2)
    go(page, "Chat")
    page.get_by_label("Answer from").select_option(label="Weights only")
    expect(say(page, "What is my tortoise called?").locator(".grounds > .tag")).to_contain_text("From the weights")


@pytest.mark.slow
def test_surprise_colours_a_text_and_marks_what_the_gate_kept(visit, served):
    text = "Ada rows. Bees hum."
    served.remember("gate", text)
    page = visit("gate", "sources")
    page.get_by_role("link", name="See its surprise").click()
    expect(page.locator(".words")).to_have_text(text)
    expect(page.locator(".verdicts .tag")).to_contain_text(["Would", "Would"])
    shades = page.locator(".words span").evaluate_all("all => all.map(one => getComputedStyle(one).backgroundColor)")
    assert len(set(shades)) > 2

    (decision,) = served.post("gate", "sleep").json()["decisions"]
    page.reload()
    expect(page.get_by_text("The decisions are those of version 1.")).to_be_visible()
    kept = "".join(page.locator(".words .kept").all_text_contents())
    assert kept == "".join(said["text"] for said in decision["statements"] if said["action"] != "drop")

    page.get_by_role("link", name="Try another text").click()
    page.get_by_label("A text to try").fill(MARKUP)
    press(page, "Colour it")
    expect(page.locator(".words")).to_have_text(MARKUP)
    assert served.get("gate", "overview").json()["episodes"] == 1


@pytest.mark.slow
def test_a_key_is_asked_for_and_opens_only_its_memories(visit, tmp_path):
    with serving(tmp_path, {"key-of-ann": ["ann"]}) as locked:
        page = visit(None, url=locked.url)
        for name, key, refusal in (("ann", "wrong", "does not know that key"), ("bob", "key-of-ann", "does not open")):
            page.get_by_label("Name", exact=True).fill(name)
            page.get_by_label("API key").fill(key)
            page.keyboard.press("Enter")
            expect(page.get_by_role("alert")).to_contain_text(refusal)
        page.get_by_label("Name", exact=True).fill("ann")
        page.keyboard.press("Enter")
        expect(page.get_by_text("There are no notes to show")).to_be_visible()
        page.reload()
        expect(page.get_by_text("There are no notes to show")).to_be_visible()
        expect(visit(None, url=locked.url).get_by_label("API key")).to_be_focused()


@pytest.mark.slow
def test_the_keyboard_is_enough(visit, served):
    served.remember("keys", "Ada rows. Bees hum.")
    page = visit("keys")

    def activate(name):
        expect(target := page.get_by_role("button", name=name)).to_be_visible()
        for _ in range(30):
            if target.evaluate("one => one === document.activeElement"):
                return page.keyboard.press("Enter")
            page.keyboard.press("Tab")
        raise AssertionError(f"Tab never reaches {name}.")

    expect(facts(page)).to_have_count(2)
    page.keyboard.type("/bees")
    expect(facts(page)).to_have_text(["Bees hum."])
    activate("Correct: Bees")
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Correct: Bees")).to_be_focused()
    for name in ("Forget: Bees", "Forget for good", "Done", "Add a note"):
        activate(name)
    page.keyboard.type("Bees sting.\n")
    expect(facts(page)).to_have_text(["Bees sting."])


@pytest.mark.slow
def test_markup_stays_text_and_every_view_fits_a_phone(visit, served):
    name = "phone-" * 12 + "x"
    text = "<img src=x> hi."
    served.remember(name, "W" * 50)
    (note,) = served.remember(name, text)
    served.post(name, "sleep")
    page = visit(name, width=375)

    def check(selector):
        expect(page.locator(selector, has_text=text).first).to_be_visible()
        assert page.locator("main img, dialog img").count() == 0
        wide = "all => all.filter(one => one.scrollWidth > one.clientWidth).length"
        assert page.locator("html, dialog").evaluate_all(wide) == 0

    check(".fact")
    press(page, "Forget: <img")
    check(".loss")
    views = {"sources": ".opening", f"sources/{note['episode']}": ".fact", f"surprise/{note['episode']}": ".words"}
    for view, selector in views.items():
        page.goto(f"{served.url}/#{view}")
        check(selector)
    go(page, "Versions")
    check(".decisions")
    press(page, "Snapshot")
    check(".verdicts")
    page.keyboard.press("Escape")
    go(page, "Chat")
    say(page, f"{text} {'W' * 50}?")
    check(".bubble")
