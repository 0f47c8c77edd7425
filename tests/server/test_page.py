"""The page in a real browser, on the tiny model."""

import io
import json
import shutil
import threading
import zipfile
from dataclasses import replace

import pytest
import servers
from page_server import serving

import documents
from hybridmem.agent import sleeping
from hybridmem.errors import AuditError

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="there is no Chromium on PATH")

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
    # Without a GPU, a moving progress bar costs more than the work that it stands for.
    context, faults = browser.new_context(reduced_motion="reduce", locale="en-GB"), []
    context.set_default_timeout(PATIENCE_MS)

    def open_memory(memory, view="notes", url=served.url, width=1100):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 760})
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda line: faults.extend([line.text] * ("Content Security Policy" in line.text)))
        page.on("request", lambda sent: faults.extend([sent.url] * (not sent.url.startswith((url, f"blob:{url}")))))
        if memory:
            page.add_init_script(f"localStorage.memory ??= {json.dumps(memory)}")
        page.goto(f"{url}/#{view}")
        return page

    yield open_memory
    context.close()
    assert not faults


def press(within, name):
    within.get_by_role("button", name=name).click()


def go(page, view):
    page.get_by_role("navigation", name="Sections").get_by_role("link", name=view).click()


def facts(page, name="Notes"):
    return page.get_by_role("list", name=name, exact=True).locator(".fact")


def file(name, content):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


def say(page, text):
    count = page.locator(".exchange").count()
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")
    expect((exchange := page.locator(".exchange").nth(count)).locator(".tag, .failure").first).to_be_visible()
    return exchange


def downloaded(page, button):
    with page.expect_download() as download:
        press(page, button)
    return download.value.path().read_text()


def test_a_file_is_learned_searched_corrected_and_forgotten(visit, served):
    page = visit("quick")
    page.get_by_role("link", name="Add files").click()
    page.locator("[type=file]").set_input_files(file("<i>.txt", b"My hen is Dot. I type <b>so</b>."))
    expect(page.get_by_text("Learned 1 source.")).to_be_visible()

    go(page, "Notes")
    expect(facts(page)).to_have_text(["I type <b>so</b>.", "My hen is Dot."])
    page.get_by_role("searchbox").fill("hen")
    expect(facts(page)).to_have_text(["My hen is Dot."])
    expect(page.locator(".note").get_by_role("link")).to_have_text("<i>.txt")

    press(page, "Correct: My hen")
    page.get_by_label("What is true").fill("My hen is Peg.")
    page.keyboard.press("Enter")
    expect(facts(page)).to_have_text(["My hen is Peg."])
    expect(page.locator(".earlier s")).to_have_text(["My hen is Dot."])

    press(page, "Forget: My hen")
    expect(page.locator("dialog blockquote")).to_have_text(["My hen is Peg."])
    expect(page.locator(".staying li")).to_have_text(["My hen is Dot."])
    press(page, "Forget for good")
    record = downloaded(page, "Download the record")
    assert "Peg" not in record
    assert json.loads(record)["losses"][0]["characters"] == len("My hen is Peg.")
    assert served.get("quick", "search", text="Peg").json() == {"results": []}


@pytest.mark.slow
def test_notes_are_paged_and_found_by_meaning(visit, served):
    boxes = served.remember("many", " ".join(f"Box {number} is full." for number in range(30)), date="2026-03-09T12:00")
    (old,) = served.remember("many", "I keep tortoises.", date="2026-01-01")
    served.remember("many", "I keep parrots.", date="2026-02-01", replaces=old["id"])
    page = visit("many")
    expect(facts(page)).to_have_count(25)
    expect(page.locator(".note time").first).to_have_text("9 Mar 2026")
    press(page, "Older")
    expect(facts(page)).to_have_text([*(note["text"] for note in boxes[::-1][25:]), "I keep parrots."])

    page.get_by_role("searchbox").fill("talking parrots")
    expect(page.get_by_text("No note has these words.")).to_be_visible()
    expect(facts(page, "Close in meaning")).to_have_text(["I keep parrots."])
    page.get_by_role("searchbox").fill("keep")
    page.get_by_label("Show replaced").check()
    expect(facts(page)).to_have_text(["I keep parrots.", "I keep tortoises."])
    expect(page.locator(".note").last).to_contain_text("Replaced")


@pytest.mark.slow
def test_dropped_files_go_through_the_readers(visit):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("a.txt", "Ada rows.")
        archive.writestr("photo.bin", b"\1\2" * 99)
    files = {"report.pdf": documents.pdf(["Bees hum."]), "both.zip": packed.getvalue(), "bad.pdf": b"%PDF-1.4 no"}
    page = visit("drops")
    expect(page.get_by_text("Nothing is remembered yet")).to_be_visible()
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
    expect(page.locator(".upload")).to_contain_text(["Learned 1 source.", "1 skipped", "PDF", "over 32 MiB"])
    expect(page.locator(".source h3")).to_have_text(["both.zip/a.txt", "report.pdf"])

    press(page, "Forget report.pdf")
    expect(page.locator(".loss")).to_contain_text("All of report.pdf")
    expect(page.locator(".loss li")).to_have_text(["Bees hum."])
    press(page, "Forget for good")
    press(page, "Done")
    expect(page.locator(".source h3")).to_have_text(["both.zip/a.txt"])


@pytest.mark.slow
def test_a_sleep_shows_its_progress_and_its_failure(visit, served, monkeypatch):
    served.remember("sleeper", "Ada rows.")
    real, seen = sleeping.sleep, threading.Event()

    def held(runtime, config, progress, *rest, **how):
        progress("Studying episodes", 1, 4)
        seen.wait(PATIENCE_MS / 1000)
        raise AuditError("It would do harm.")

    monkeypatch.setattr(sleeping, "sleep", held)
    page = visit("sleeper")
    press(panel := page.get_by_role("region", name="Sleep"), "Sleep now")
    expect(panel).to_contain_text("Studying episodes… 25%")
    seen.set()
    expect(panel.get_by_role("alert")).to_have_text("It would do harm.")

    monkeypatch.setattr(sleeping, "sleep", real)
    expect(page.locator(".note .tag")).to_have_text("Archive only")
    press(panel, "Sleep now")
    expect(page.locator(".note .tag")).to_have_text("In the weights")
    expect(panel).to_contain_text("Version 1")
    expect(panel.get_by_role("alert")).to_have_count(0)


@pytest.mark.slow
def test_versions_show_changes_and_snapshots_and_roll_back(visit, served):
    (old,) = served.remember("past", "I live in Leeds.")
    served.post("past", "sleep")
    served.remember("past", "I live in York.", replaces=old["id"])
    served.remember("past", "Ada rows.")
    served.post("past", "sleep")
    page = visit("past", "versions")
    page.get_by_text("What changed").first.click()
    expect(page.locator(".added")).to_have_text(["Ada rows."])
    expect(page.locator(".updated")).to_have_text(["I live in Leeds. I live in York."])

    press(page, "Snapshot of version 2")
    expect(page.locator("dialog .bars")).to_contain_text("down_proj")
    expect(page.locator("dialog .verdicts li")).to_have_count(2)
    assert "What sleep 2 changed" in downloaded(page, "Download the full report")
    page.keyboard.press("Escape")

    press(page, "Roll back to version 1")
    expect(page.locator("dialog .removed")).to_have_text(["Ada rows."])
    press(page.get_by_role("dialog"), "Roll back")
    expect(page.locator(".head h2")).to_contain_text("Version 1")
    press(page, "Sleep now")
    expect(page.get_by_role("dialog")).to_contain_text("the 2 sources that you rolled back")
    press(page, "Cancel")
    go(page, "Notes")
    expect(facts(page)).to_have_text(["I live in Leeds."])
    go(page, "Versions")
    press(page, "Restore version 2")
    press(page.get_by_role("dialog"), "Restore")
    expect(page.locator(".head h2")).to_contain_text("Version 2")


@pytest.mark.slow
def test_a_forget_names_the_versions_that_go_and_the_rest_is_rebuilt(visit, served):
    served.remember("erased", "My PIN is 4471. Ada rows.")
    served.post("erased", "sleep")
    page = visit("erased")
    press(page, "Forget: My PIN")
    press(page, "Cancel")
    press(page, "Forget: My PIN")
    expect(page.get_by_role("dialog")).to_contain_text("Version 1 held this")
    press(page, "Forget for good")
    page.get_by_label("Include the erased words").check()
    record = json.loads(downloaded(page, "Download the record"))
    assert (record["erased_versions"], record["losses"][0]["words"]) == ([1], ["My PIN is 4471."])
    press(page, "Done")
    expect(page.get_by_role("region", name="Sleep")).to_contain_text("Version 2")
    expect(facts(page)).to_have_text(["Ada rows."])
    expect(page.locator(".note .tag")).to_have_text("In the weights")


@pytest.mark.slow
def test_chat_shows_which_notes_answered_and_from_where(visit, served):
    served.remember("talk", "My tortoise is called Marzipan.")
    served.post("talk", "sleep")
    page = visit("talk", "chat")
    page.get_by_label("Remember this chat").uncheck()
    for mode, origin in (("Archive and weights", "from the archive"), ("Weights only", "from the weights")):
        press(page, "New chat")
        page.get_by_label("Answer from").select_option(label=mode)
        exchange = say(page, "What is my tortoise called?")
        expect(exchange.locator(".bubble").last).to_contain_text("Marzipan")
        expect(exchange.locator(".grounds > .tag")).to_contain_text(origin)
        expect(facts(exchange, "Notes that answered")).to_have_text(["My tortoise is called Marzipan."])

    page.get_by_label("Remember this chat").check()
    expect(say(page, "Ada rows.")).to_contain_text("Not from memory")
    assert served.get("talk", "search", text="what").json() == {"results": []}
    go(page, "Notes")
    expect(facts(page)).to_have_text(["Ada rows.", "My tortoise is called Marzipan."])


@pytest.mark.slow
def test_chat_through_an_upstream_shows_the_notes_that_it_was_given(visit, tmp_path):
    with servers.upstream() as other, servers.serve(tmp_path, f"--upstream={other.url}") as proxy:
        reply = [servers.event({"content": "It is "}), servers.event({"content": "Dot."}), b"data:[DONE]\r\n\r\n"]
        other.replies.append((200, {"Content-Type": "text/event-stream"}, reply))
        page = visit("ada", url=proxy.url)
        page.get_by_label("API key").fill(servers.KEY)
        page.keyboard.press("Enter")
        press(page, "Add a note")
        page.keyboard.type("My hen is called Dot.\n")
        expect(facts(page)).to_have_count(1)
        go(page, "Chat")
        exchange = say(page, "What is my hen called?")
        expect(exchange.locator(".bubble").last).to_have_text("It is Dot.")
        expect(facts(exchange, "Notes that answered")).to_have_text(["My hen is called Dot."])
        assert set(other.requests[0].body) == {"messages", "stream"}


@pytest.mark.slow
def test_surprise_colours_a_text_and_marks_what_the_gate_kept(visit, served, monkeypatch):
    runtime = served.memories.agent("gate").runtime
    monkeypatch.setattr(runtime, "config", replace(runtime.config, sleep=replace(runtime.config.sleep, budget=1)))
    served.remember("gate", text := "Ada rows. Bees hum.")
    page = visit("gate", "sources")
    page.locator(".source").get_by_role("link").click()
    expect(page.locator(".words")).to_have_text(text)
    assert sorted(page.locator(".verdicts .tag").all_inner_texts()) == ["Would drop", "Would keep"]
    shades = page.locator(".words span").evaluate_all("all => all.map(one => getComputedStyle(one).backgroundColor)")
    assert len(set(shades)) > 2

    (decision,) = served.post("gate", "sleep").json()["decisions"]
    page.reload()
    expect(page.get_by_text("The decisions are those of version 1.")).to_be_visible()
    kept = "".join(page.locator(".words .kept").all_text_contents())
    assert [kept] == [said["text"] for said in decision["statements"] if said["action"] == "promote"]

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
        expect(page.get_by_text("Nothing is remembered yet")).to_be_visible()
        page.reload()
        expect(page.get_by_text("Nothing is remembered yet")).to_be_visible()
        expect(visit(None, url=locked.url).get_by_label("API key")).to_be_focused()


@pytest.mark.slow
def test_memories_are_switched_and_a_lost_server_is_reported(visit, served):
    served.remember("one", "Ada rows.")
    served.remember("two", "Bees hum.")
    page = visit("one")
    expect(facts(page)).to_have_text(["Ada rows."])
    press(page, "Memory one")
    press(page, "two")
    expect(facts(page)).to_have_text(["Bees hum."])

    page.context.set_offline(True)
    go(page, "Chat")
    expect(say(page, "Hello.")).to_contain_text("cannot be reached")
    expect(page.get_by_label("Message")).to_have_value("Hello.")
    go(page, "Notes")
    expect(page.locator("main").get_by_role("alert")).to_contain_text("cannot be reached")
    # It recovers by itself once its polling has noticed the loss.
    expect(page.locator("#offline .failure")).to_be_attached()
    page.context.set_offline(False)
    expect(facts(page)).to_have_text(["Bees hum."])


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
    served.remember(name := "phone-" * 12 + "x", "W" * 50)
    (note,) = served.remember(name, text := "<img src=x> hi.")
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
    for view, selector in (("sources", ".opening"), (f"surprise/{note['episode']}", ".words")):
        page.goto(f"{served.url}/#{view}")
        check(selector)
    go(page, "Versions")
    page.get_by_text("What changed").click()
    check(".added")
    press(page, "Snapshot")
    check(".verdicts")
    page.keyboard.press("Escape")
    go(page, "Chat")
    say(page, f"{text} {'W' * 50}?")
    check(".bubble")
