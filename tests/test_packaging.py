"""The package as a user gets it: installed by pip into an environment of its own, far from the checkout."""

import os
import re
import shlex
import shutil
import site
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from support import DATA

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
README = (ROOT / "README.md").read_text()
EXAMPLE = re.search(r"<!-- example -->\n```python\n(.*?)```", README, re.DOTALL)[1].replace("smollm2-135m", "tiny")
ON_TINY = "import hybridmem.config; hybridmem.config.DEFAULT_PRESET = 'tiny'; print(hybridmem.__file__)"


def call(*command, cwd=None):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHONPATH", "GIT_"))}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def copy_source(target, symlinks):
    def ignored(folder, names):
        unwanted = ("__pycache__", "build", "dist", "tests", "gpu-results")
        links = [] if symlinks else [name for name in names if Path(folder, name).is_symlink()]
        return links + [name for name in names if name[0] == "." or name in unwanted or "egg-info" in name]

    return shutil.copytree(ROOT, target, symlinks, ignored)


def needed_by(requirements):
    """Gives the installed distributions that pip would bring for these requirements."""
    distributions = {}
    waiting = [(Requirement(line), "") for line in requirements]
    seen = set()
    while waiting:
        requirement, extra = waiting.pop()
        if requirement.marker and not requirement.marker.evaluate({"extra": extra}):
            continue
        distribution = metadata.distribution(requirement.name)
        distributions[distribution.name] = distribution
        for wanted in ("", *requirement.extras):
            if (distribution.name, wanted) not in seen:
                seen.add((distribution.name, wanted))
                waiting += [(Requirement(line), wanted) for line in distribution.requires or []]
    return distributions.values()


def install(requirement, folder):
    """Gives its `bin`. Only the dependencies of the README's install are linked in, so any other import fails."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    # pip and setuptools are borrowed by path, which leaves out the hooks of an editable install.
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    flags = ["--no-index", "--no-deps", "--no-build-isolation", "--no-compile", "--no-cache-dir", "--ignore-installed"]
    call(folder / "bin/python", "-m", "pip", "install", *flags, requirement, cwd=folder)
    (packages / "borrowed.pth").unlink()

    for distribution in needed_by(PROJECT["dependencies"] + PROJECT["optional-dependencies"]["plot"]):
        for name in {file.parts[0] for file in distribution.files}:
            if not (packages / name).exists():
                (packages / name).symlink_to(distribution.locate_file(name))
    return folder / "bin"


def run_the_python_example(programs, folder, then=""):
    where, answer = call(programs / "python", "-c", f"{ON_TINY}\n{EXAMPLE}\n{then}", cwd=folder).split("\n", 1)
    assert Path(where).is_relative_to(programs.parent)
    # The stand-in judge goes by spelling, and may choose either of the two turns.
    assert re.search("tortoise|marzipan", answer), answer
    assert "marzipan" in call(programs / "hybridmem", "notes", "--memory", "my-memory", cwd=folder)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return copy_source(tmp_path_factory.mktemp("wheel") / "source", symlinks=False)


@pytest.fixture(scope="module")
def wheel(source):
    call(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", source.parent, source)
    return next(source.parent.glob("*.whl"))


@pytest.fixture(scope="module")
def programs(wheel):
    return install(wheel, wheel.parent / "environment")


def test_a_wheel_built_without_symlinks_is_whole(source, wheel):
    with zipfile.ZipFile(wheel) as archive:
        packed = set(archive.namelist())
    assert {f"hybridmem/configs/notes/{job}.safetensors" for job in ("kinds", "judge")} <= packed
    for folder, prefix in [
        ("src", ""),
        *((name, f"hybridmem/{name}/") for name in ("kernels", "configs", "train", "eval")),
    ]:
        files = [path for path in (source / folder).rglob("*") if path.is_file() and "egg-info" not in str(path)]
        for path in files:
            is_packed = prefix + path.relative_to(source / folder).as_posix() in packed
            assert is_packed != path.is_relative_to(source / "train/experiments/weights"), path


@pytest.mark.slow
def test_from_a_wheel_the_readme_s_example_runs_and_transformers_knows_our_model(programs, tmp_path):
    converted = f"import transformers; transformers.AutoConfig.from_pretrained({str(DATA / 'format1/converted')!r})"
    run_the_python_example(programs, tmp_path, converted)


@pytest.mark.slow
def test_from_a_wheel_the_readme_s_three_jobs_run(programs, tmp_path):
    _, *jobs = re.findall(r"```sh\n(.*?)```", README, re.DOTALL)
    script = "".join(jobs).replace("smollm2-135m", "tiny").replace("1K,4K", "64 --repeats 1")
    printed = call("bash", "-ec", f"PATH={shlex.quote(str(programs))}:$PATH\n{script}", cwd=tmp_path)
    assert "Wrote run/init.safetensors" in printed
    assert "GPU-hours" in printed
    assert "We named our tortoise Marzipan." in printed
    assert "The head is empty" in printed
    assert (tmp_path / "results/latency.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_from_a_wheel_the_demo_runs(programs, tmp_path):
    assert "after the forget" in call(programs / "hybridmem", "demo", "--preset", "tiny", cwd=tmp_path)


@pytest.mark.slow
def test_from_a_git_url_the_readme_s_example_runs(tmp_path):
    repository = copy_source(tmp_path / "repository", symlinks=True)
    (repository / ".gitattributes").write_bytes((ROOT / ".gitattributes").read_bytes())
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], ["commit", "--message", "Add the source"]):
        call(*git, *step, cwd=repository)
    run_the_python_example(install(f"git+{repository.as_uri()}", tmp_path / "environment"), tmp_path)
