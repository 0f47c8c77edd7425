import dataclasses
import json
from pathlib import Path

import pytest

from hybridmem import config
from hybridmem.errors import InputError
from hybridmem.host import shapes


def resolve(remembered=None, preset=None, file=None, model=None, **settings):
    return config.resolve(remembered, preset, file, settings, model)


def test_the_presets():
    sizes = {name: (config.from_preset(name).window, config.from_preset(name).chunk) for name in config.presets()}
    assert sizes == {
        "tiny": (16, 4),
        "smollm2-135m": (512, 256),
        "smollm2-360m": (512, 256),
        "smollm3-3b": (4096, 256),
        "llama-3.1-8b": (8192, 1024),
        "ttt-e2e-3b": (8192, 1024),
    }


@pytest.mark.parametrize("name", ["tiny", "llama-3.1-8b"])
def test_a_config_survives_being_written_out(name):
    preset = config.from_preset(name)
    assert config.override(config.Config(), dataclasses.asdict(preset)) == preset


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_later_layers_win_and_are_checked_together(tmp_path, encoding):
    (tmp_path / "c.yaml").write_text("chunk: 32\nseed: 1\nfast:\n\trate: 1e-3\n\tmomentum: 0\n", encoding)
    found = resolve(preset="tiny", file=tmp_path / "c.yaml", window="64", seed="2", **{"fast.momentum": "0.5"})
    assert (found.window, found.chunk, found.seed, found.fast.rate, found.fast.momentum) == (64, 32, 2, 1e-3, 0.5)


def test_a_memory_s_config_holds_unless_the_preset_is_for_another_model():
    remembered = resolve(preset="tiny", window=32)
    assert resolve(remembered) == resolve(remembered, "tiny") == remembered
    assert resolve(remembered, "smollm2-360m") == config.from_preset("smollm2-360m")


def test_a_reader_s_folder_is_made_absolute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("mine", "shipped"):
        (tmp_path / name).mkdir()
    notes = resolve(notes={"reader": "mine", "judge": "shipped"}).notes
    assert (notes.reader, notes.judge) == (str(tmp_path.resolve() / "mine"), "shipped")


def test_a_known_model_brings_its_preset_and_a_folder_is_made_absolute(tmp_path, monkeypatch):
    assert resolve(model="meta-llama/Llama-3.1-8B-Instruct").window == 8192
    (tmp_path / "config.json").write_text("{}")
    monkeypatch.chdir(tmp_path.parent)
    assert resolve(model=tmp_path.name).model == str(tmp_path.resolve())


@pytest.mark.parametrize("preset", ["smollm2-135m", "smollm2-360m", "smollm3-3b", "llama-3.1-8b"])
def test_a_folder_gets_the_settings_of_its_shape(tmp_path, preset):
    (tmp_path / "config.json").write_text(json.dumps(shapes.read(f"random:{preset}")))
    wanted = dataclasses.replace(config.from_preset(preset), model=str(tmp_path), init="none", revision="main")
    assert resolve(model=str(tmp_path)) == wanted
    assert resolve(preset="tiny", model=str(tmp_path)).window == 16


@pytest.mark.parametrize(
    ("changes", "window"),
    [
        ({"sliding_window": 4096}, 4096),
        ({"sliding_window": 4096, "use_sliding_window": False}, 8192),
        ({"max_position_embeddings": 512}, 512),
    ],
)
def test_the_window_is_no_longer_than_the_model_was_trained_on(tmp_path, changes, window):
    (tmp_path / "config.json").write_text(json.dumps(shapes.read("random:llama-3.1-8b") | changes))
    assert resolve(model=str(tmp_path)).window == window


def test_a_recipe_is_found_by_name_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recipe = resolve(file=Path("llama-3.1-8b-8xh100"))
    assert (recipe.window, recipe.train.rank) == (8192, 64)
    with pytest.raises(InputError, match="by that name alone"):
        resolve(file=Path("configs/recipes/llama-3.1-8b-8xh100.yaml"))


def test_a_revision_belongs_to_its_model():
    pinned = config.from_preset("smollm2-135m")
    assert resolve(dataclasses.replace(pinned, revision="main")).revision == pinned.revision
    assert resolve(dataclasses.replace(pinned, revision="abc")).revision == "abc"
    assert resolve(pinned, model="someone/fork").revision == "main"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"windw": 4}, "Unknown config key 'windw'. Did you mean 'window'"),
        ({"sleep": {"budgit": 4}}, "Unknown config key 'sleep.budgit'"),
        ({"window.size": 4}, "Unknown config key 'window.size'"),
        ({"fast": 1}, "is a section"),
        ({"window": "1.5"}, "whole number"),
        ({"window": True}, "whole number"),
        ({"fast.rate": "nan"}, "at least 0"),
        ({"fast.momentum": 2}, "from 0 to 1"),
        ({"fast.whiten": "maybe"}, "true or false"),
        ({"fast.modules": "q_proj"}, "gate_proj, up_proj, down_proj"),
        ({"chunk": 8192}, "longer than window"),
        ({"preset": "huge"}, "no preset 'huge'"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        resolve(**settings)


@pytest.mark.parametrize(
    ("content", "message"),
    [("a: [", "not valid YAML"), ("- 1", "keys and values"), ("#" * 70_000, "too large")],
    ids=range(3),
)
def test_a_bad_config_file_is_named(tmp_path, content, message):
    (tmp_path / "c.yaml").write_text(content)
    with pytest.raises(InputError, match=message):
        resolve(file=tmp_path / "c.yaml")
