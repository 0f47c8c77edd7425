"""From files to training sequences, with the tiny model's byte tokenizer: window 16, chunk 4."""

import gzip
import json
import os
import re
import subprocess
import sys
from importlib import resources

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hybridmem import InputError
from hybridmem.config import from_preset, override, read_settings, resolve
from hybridmem.host.progress import silent
from hybridmem.model import loading
from hybridmem.train.meta import shards, sources
from hybridmem.train.meta.data import Corpus

DOCUMENTS = ["First book,\nwrapped.\n\nÉtude <|im_end|>.", "Second book."]


@pytest.fixture(scope="module")
def tokenizer():
    return loading.load_tokenizer("tiny")


def read(*paths, **reading):
    return list(sources.documents(map(str, paths), sources.Reading(**reading)))


def test_every_format_gives_the_same_documents(tmp_path):
    records = [{"id": number, "body": text} for number, text in enumerate([*DOCUMENTS, None, " "])]
    lines = "\r\n".join(json.dumps(record, ensure_ascii=False) for record in records) + "\r\n\r\n"
    for name in ("texts", "hub"):
        (tmp_path / name).mkdir()
    for name, text in zip(["a.txt", "b.txt", ".hidden"], [*DOCUMENTS, "No."], strict=True):
        (tmp_path / "texts" / name).write_text(text, "utf-8-sig", newline="\r\n")
    (tmp_path / "lines").write_bytes(lines.encode("utf-16"))
    (tmp_path / "list").write_text(json.dumps(records, indent=1))
    (tmp_path / "packed").write_bytes(gzip.compress(lines.encode()))
    for table in (tmp_path / "table", tmp_path / "hub" / "train.parquet"):
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), table)
    for source in (*(tmp_path / name for name in ("texts", "lines", "list", "packed", "table")), f"hf:{tmp_path}/hub"):
        assert read(source, field="body") == DOCUMENTS, source
    assert read(tmp_path / "texts", unwrap=True)[0].startswith("First book, wrapped.\n\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"text": "a"}\n{"body": "b"}', r"line 2: there is no text in a field named 'text'\. It has body"),
        (b'{"text": "a"}\n{"text": "b', "line 2, column 10: broken JSON"),
        (gzip.compress(b'{"text": "a"}\n' * 99, mtime=0)[:-9], "Cannot read"),
        (b"PAR1 and no more", "not a whole Parquet file"),
        (b" \n", "holds no text"),
    ],
)
def test_bad_data_is_named_and_leaves_nothing(run, tmp_path, content, message):
    (tmp_path / "data").write_bytes(content)
    error = run("prepare", tmp_path / "data", "--out", tmp_path / "out", "--preset", "tiny", status=2)
    assert re.search(message, error)
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_a_picture_in_a_folder_is_skipped_with_a_note_and_one_that_is_named_is_refused(tmp_path):
    (tmp_path / "book.txt").write_text("A book.")
    (tmp_path / "cover.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)))
    notes = []
    assert read(tmp_path, warn=notes.append) == ["A book."]
    assert notes == [f"Skipped {tmp_path / 'cover.png'}: it is not text."]
    with pytest.raises(InputError, match=r"cover\.png: it is not text\. Save it as UTF-8\.$"):
        read(tmp_path / "cover.png")


@given(st.lists(st.text(min_size=1, max_size=60), min_size=1, max_size=9))
def test_shards_keep_every_document_whole(tmp_path_factory, tokenizer, documents):
    folder = tmp_path_factory.mktemp("shards")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shards, "_SHARD_TOKENS", 40)
        shards.write(folder, documents, tokenizer, "tiny", silent)
    found = [
        tokenizer.decode(tokens[end - length : end].tolist(), clean_up_tokenization_spaces=False)
        for tokens, lengths in shards.read(folder, tokenizer)[1]
        for length, end in zip(lengths, lengths.cumsum(), strict=True)
    ]
    assert found == documents


def corpus(tmp_path, tokenizer, documents, **settings):
    (tmp_path / "data").write_text(json.dumps([{"text": text} for text in documents]))
    config = override(from_preset("tiny"), {"train.windows": 4} | settings)
    return Corpus([str(tmp_path / "data")], sources.Reading(), tokenizer, config, silent)


def test_an_epoch_deals_each_sequence_once_and_none_that_is_held_out(tmp_path, tokenizer):
    documents = [
        "".join(f"{letter}{number:03d}" for number in range(count))
        for letter, count in (("a", 200), ("b", 2), ("c", 140))
    ]
    data = corpus(tmp_path, tokenizer, documents, **{"train.boundaries": 0.5})
    held = [tokenizer.decode(ids) for ids in data.hold_out(2)]
    episodes = [data.sequence(place) for place in range(2 * len(data))]
    # A session's last token is only a target, and opens the next.
    dealt = [tokenizer.decode([token for ids in episode for token in ids[:-1]]) for episode in episodes]
    first, second = dealt[: len(data)], dealt[len(data) :]
    assert len(held) == 2
    assert len(set(first) | {text[:-1] for text in held}) == len(data) + 2 == 22
    assert sorted(first) == sorted(second)
    assert first != second
    assert all(text in documents[0] or text in documents[2] for text in dealt)
    assert {len(episode) for episode in episodes} == {1, 2}
    assert all(len(ids) % 4 == 1 for episode in episodes for ids in episode)


def test_documents_that_never_pass_the_window_are_refused(tmp_path, tokenizer):
    with pytest.raises(InputError, match="one needs 25 tokens, and the longest has 12"):
        corpus(tmp_path, tokenizer, ["Second book."])


def test_prepared_shards_train_like_the_raw_files(run, tmp_path):
    paths = [tmp_path / "a.txt", tmp_path / "b.txt"]
    for path in paths:
        path.write_text(f"This is {path.name}, a book that repeats itself. " * 4)
    assert run("prepare", *paths, "--out", tmp_path / "shards", "--preset", "tiny", "--json")["documents"] == 2
    short = ["--steps=1", "--set=chunk=16", "--set=train.windows=4"]
    raw, prepared = (
        run("train", "--data", *data, "--out", tmp_path / name, *short, "--preset", "tiny", "--json")["digest"]
        for name, data in (("raw", paths), ("prepared", [tmp_path / "shards"]))
    )
    assert raw == prepared
    (tmp_path / "shards/00000.tokens.npy").write_bytes(b"")
    assert "are damaged" in run(
        "train", "--data", tmp_path / "shards", "--out", tmp_path / "x", "--preset", "tiny", status=2
    )


@pytest.mark.parametrize("name", ["llama-3.1-8b-8xh100", "llama-3.1-8b-64xh100", "smollm2-135m-1xh100"])
def test_a_recipe_carries_its_own_settings_and_prepare_uses_its_tokenizer(run, tmp_path, tokenizer, monkeypatch, name):
    path = resources.files("hybridmem.configs") / "recipes" / f"{name}.yaml"
    recipe = read_settings(path)
    own, other = (resolve(None, preset, path, {}, None) for preset in (name.rpartition("-")[0], "tiny"))
    assert (other.window, other.chunk, other.fast.rate) == (own.window, own.chunk, own.fast.rate)
    assert other.train.learning_rate == recipe["train"]["learning_rate"]
    assert other.train.rule_learning_rate == recipe["train"]["rule_learning_rate"]
    monkeypatch.setattr(loading, "load_tokenizer", lambda name, revision: {recipe["model"]: tokenizer}[name])
    (tmp_path / "book.txt").write_text("A book.")
    assert recipe["model"] in run("prepare", tmp_path / "book.txt", "--config", path, "--out", tmp_path / "shards")


def test_shards_of_another_tokenizer_are_refused_before_the_weights_are_loaded(run, tmp_path, tokenizer, monkeypatch):
    index = shards.write(tmp_path / "shards", ["A book."], tokenizer, "other/model", silent)
    (tmp_path / "shards" / shards.INDEX).write_text(json.dumps(index | {"tokenizer": "0" * 64}))
    monkeypatch.delattr(loading, "load")
    error = run("train", "--data", tmp_path / "shards", "--out", tmp_path / "run", "--preset=tiny", status=2)
    assert "tokenised for other/model" in error
    assert "--config" in error


@pytest.mark.slow
def test_training_needs_only_the_packages_of_a_bare_gpu_image(tmp_path):
    missing = "bs4 chardet charset_normalizer selectolax sentencex natsort pathspec deepspeed tensorboard"
    script = f"import sys; sys.modules.update(dict.fromkeys({missing.split()})); from hybridmem import cli; cli.main()"
    (tmp_path / "book.txt").write_text("Étude: a book that repeats itself. " * 4, "utf-8")
    (tmp_path / "more.jsonl").write_text(json.dumps({"text": "Another one. " * 9}))
    command = [sys.executable, "-c", script, "train", "--preset=tiny", "--set=chunk=16", "--set=train.windows=4"]
    command += ["--steps=1", "--json", "--out=run", "--data", "book.txt", "more.jsonl"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-2000:]
    assert json.loads(done.stdout)["last_step"] == 1
