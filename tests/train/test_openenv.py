"""The recall environment through OpenEnv's own client and validator. It needs the `openenv` extra."""

import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import uvicorn

from hybridmem.config import from_preset

openenv = pytest.importorskip("openenv.core")


@pytest.fixture(scope="module")
def url():
    from hybridmem.train.experiments.policies import served

    server = uvicorn.Server(uvicorn.Config(served.create(from_preset("tiny").notes, "cpu", 8), log_level="error"))
    with socket.create_server(("127.0.0.1", 0)) as listening:
        (thread := threading.Thread(target=server.run, args=([listening],))).start()
        while thread.is_alive() and not server.started:
            time.sleep(0.01)
        yield f"http://127.0.0.1:{listening.getsockname()[1]}"
        server.should_exit = True
        thread.join()


def play(url, seed, together):
    with openenv.GenericEnvClient(base_url=url).sync() as client:
        seen = [client.reset(seed=seed, level=2, split="dev")]
        together.wait(60)
        while not seen[-1].done:
            fact = seen[-1].observation["fact"]
            seen.append(client.step({"kind": "store", "anchor": fact} if fact else {"kind": "answer", "result": 0}))
        return [(one.observation, one.reward) for one in seen]


def test_eight_clients_at_once_get_separate_and_reproducible_episodes(url):
    seeds, together = [0, 1, 2, 3, 4, 5, 6, 0], threading.Barrier(8)
    with ThreadPoolExecutor(8) as clients:
        played = list(clients.map(lambda seed: play(url, seed, together), seeds))
    assert played[0] == played[7]
    assert len(set(map(str, played))) == 7
    assert play(url, 3, threading.Barrier(1)) == played[3]


def test_a_malformed_action_is_penalised_and_the_episode_goes_on(url):
    with openenv.GenericEnvClient(base_url=url).sync() as client:
        client.reset(seed=0)
        for action in ({}, {"kind": ["store"]}, {"colour": 3}, {"kind": "overwrite", "anchor": "a", "slot": "x"}):
            assert client.step(action).reward == -1
        assert client.step({"kind": "skip"}).reward == 0


def test_openenv_validates_it(url):
    assert subprocess.run([sys.executable, "-m", "openenv.cli", "validate", "--url", url]).returncode == 0
