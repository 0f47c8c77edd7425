"""What promotion gains, what it costs, and that forgetting takes exactly that away. All on the tiny model."""

import json
import random

import pytest

from hybridmem import Agent
from hybridmem.agent import traces
from hybridmem.engine import session
from hybridmem.model import tiny
from hybridmem.recall.reciting import Reciter
from hybridmem.sleep import stretches
from hybridmem.sleep.promotion import Sums
from hybridmem.store import blobs
from support import close, load, whole

pytestmark = pytest.mark.usefixtures("brief")

SETTINGS = {"window": 128, "chunk": 64, "fast.rate": 2}
WORDS = ["kettle", "otter", "letter", "little", "teller", "trot"]


def prose(seed, words=50):
    rng = random.Random(seed)
    return " ".join(rng.choice(WORDS) + ("." if number % 5 == 4 else "") for number in range(words))


def taught(folder, *texts):
    agent = Agent(folder / "memory", preset="tiny", device="cpu", settings=SETTINGS)
    for text in texts:
        path = folder / f"{len(agent.log().episodes)}.txt"
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        agent.learn(path)
    return agent


def sequel_loss(agent):
    return agent.score(prose("sequel", 20), mode="window").loss


def counting(monkeypatch, owner, name):
    calls = []
    function = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(given) or function(*given))
    return calls


def test_a_sleep_makes_the_sequel_easier_and_replay_easier_still_until_it_is_forgotten(tmp_path):
    agent = taught(tmp_path, prose(0), prose(1))
    before = sequel_loss(agent)
    agent.sleep(rehearse=False)
    slept = sequel_loss(agent)
    assert slept < before - 0.1
    replayed = agent.sleep(rehearse=False, replay=True)
    assert sequel_loss(agent) < slept - 0.05
    assert agent.sleep(replay=True).version == replayed.version == 2
    assert agent.verify(rebuild=True).ok
    agent.forget(*(episode.id for episode in agent.log().episodes))
    assert sequel_loss(agent) == before


def test_a_short_session_with_nothing_held_out_is_promoted_the_right_way_round(tmp_path):
    agent = taught(tmp_path, prose(0, 25))
    before = sequel_loss(agent)
    agent.sleep(rehearse=False)
    assert sequel_loss(agent) < before - 0.02


def test_a_repeat_is_merged_and_adds_nothing(tmp_path):
    first = "The harbour froze in January, so Ilse walked to the lighthouse with forty candles and a sled."
    agent = taught(tmp_path)
    agent.remember(first)
    once = agent.sleep(rehearse=False)
    agent.remember(first)
    twice = agent.sleep(rehearse=False)
    assert twice.digest == once.digest


def test_a_large_memory_adds_and_subtracts_only_what_changed_and_equals_one_never_told(tmp_path, monkeypatch):
    texts = ["".join(random.Random(seed).choices("abcdefgh ", k=150)).strip() + "." for seed in range(7)]
    agent = taught(tmp_path / "told", *texts[:6])
    agent.sleep(rehearse=False)
    added = counting(monkeypatch, Sums, "add")
    taught(tmp_path / "told", texts[6]).sleep(rehearse=False)
    agent.forget(source=tmp_path / "told" / "2.txt", rebuild=False)
    forgot = agent.sleep(rehearse=False)
    assert [weight for _, _, weight in added] == [1, -1]
    assert forgot.digest == taught(tmp_path / "never", *texts[:2:-1], *texts[:2]).sleep(rehearse=False).digest

    agent.forget(source=tmp_path / "told" / "3.txt", rebuild=False)
    for path in (tmp_path / "told" / "memory" / "traces").glob("*-sums*"):
        path.write_bytes(path.read_bytes()[:-9] + bytes(9))
    never = taught(tmp_path / "never-again", *texts[:2], *texts[4:])
    assert agent.sleep(rehearse=False).digest == never.sleep(rehearse=False).digest


@pytest.mark.parametrize(("room", "reads"), [(1 << 20, 1), (0, 2)])
def test_a_sleep_opens_an_old_trace_once_for_all_matrices_if_it_has_room(tmp_path, monkeypatch, room, reads):
    monkeypatch.setattr(traces, "_HELD_BYTES", room)
    agent = Agent(tmp_path / "memory", preset="tiny", device="cpu", settings={"fast.modules": "up_proj,down_proj"})
    (note,) = agent.remember("My kite is red.").notes
    agent.sleep(rehearse=False)
    agent.remember("Our hen is called Dot.")
    opened = counting(monkeypatch, blobs, "read")
    agent.sleep(rehearse=False)
    assert sum(path.name.startswith(note.episode) for path, *_ in opened) == reads


def test_sums_that_hold_an_erased_episode_never_outlive_it(tmp_path):
    agent = taught(tmp_path, *("".join(random.Random(seed).choices("abcdefgh", k=150)) for seed in range(6)))
    agent.sleep(rehearse=False)
    folder = tmp_path / "memory" / "traces"
    victim = agent.log().episodes[0].id
    assert list(folder.glob("*-sums*"))
    next(folder.glob(f"{victim}-*")).unlink()
    agent.forget(victim, rebuild=False)
    assert not list(folder.glob("*-sums*"))


def test_forgetting_a_line_of_a_long_document_repeats_only_its_stretch(tmp_path, monkeypatch):
    monkeypatch.setattr(stretches, "SHORTEST", 50)
    names = ["Ada", "Bruno", "Carys", "Dmitri", "Elif", "Femi", "Greta", "Hugo", "Ines", "Jomo", "Kirra", "Lars"]
    lines = [f"{name} has {number + 2} goats." for number, name in enumerate(names)]
    agent = taught(tmp_path / "told", "\n".join(lines))
    read = counting(monkeypatch, session, "study")
    trained = counting(monkeypatch, Reciter, "train")
    agent.sleep()
    whole = len(read)
    assert whole == len(trained) >= 3
    read.clear()
    trained.clear()
    forgot = agent.forget(agent.notes().notes[-1].id)
    assert 0 < len(read) == len(trained) < whole
    assert forgot.digest == taught(tmp_path / "never", "\n".join(lines[:-1])).sleep().digest


def test_no_adapter_recites_a_reply_of_the_stretch_before_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr(stretches, "SHORTEST", 20)
    said = ["Which bell rings at noon?", "The zorblax bell.", "My kite is red and blue.", "A fine kite."]
    messages = [{"role": ("user", "assistant")[number % 2], "content": text} for number, text in enumerate(said)]
    (tmp_path / "chat.json").write_text(json.dumps(messages))
    agent = taught(tmp_path)
    agent.learn(tmp_path / "chat.json")
    agent.sleep()
    agent.forget(agent.notes().notes[0].id)
    runtime = agent.runtime
    moment = runtime.memory.moment()
    assert runtime.recite(moment, runtime.memory.studies.slots(moment.version)) == [said[2]]


def test_a_sleep_that_reads_in_another_way_starts_anew_and_can_be_verified(tmp_path):
    taught(tmp_path, prose(0, 10)).sleep(rehearse=False)
    taught(tmp_path, prose(1, 10))
    agent = Agent(tmp_path / "memory", settings={"delta_rank": 2})
    assert len(agent.sleep(rehearse=False).decisions) == 2
    assert agent.verify(rebuild=True).ok


def test_a_sleep_reports_its_progress_over_all_of_its_episodes(tmp_path):
    taught(tmp_path, prose(0, 10), prose(1, 10))
    heard = []
    Agent(tmp_path / "memory", progress=lambda *stage: heard.append(stage)).sleep()
    shares = [done / total for stage, done, total in heard if stage == "Studying"]
    assert shares == sorted(shares)
    assert shares[0] == 0
    assert shares[-1] > 0.9


def test_the_promoted_lora_alone_is_exported_at_once_and_stock_peft_matches_us(tmp_path):
    import torch
    from peft import PeftModel
    from transformers import AutoModelForCausalLM

    agent = taught(tmp_path, prose(0, 20))
    agent.sleep()
    folder = agent.export(tmp_path / "out", promoted=True)
    assert not agent.show("head")["merged"]
    config = json.loads((folder / "adapter_config.json").read_text())
    assert config["r"] == config["lora_alpha"]
    assert not config["rank_pattern"]
    ids = torch.tensor([agent.runtime.template.document(prose(5, 6)).ids])
    model = load(window=64, calibrated=False)
    slept = model.with_lora(agent.runtime.head()[1].promoted)
    plain, ours = (whole(using, ids, learning=False)[0].cpu() for using in (model, slept))
    stock = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(tiny.folder()), folder)
    close(stock(input_ids=ids).logits[0].detach() - plain, ours - plain, 1e-2)
