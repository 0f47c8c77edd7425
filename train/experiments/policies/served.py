"""The recall environment behind OpenEnv's server. An episode lasts as long as its WebSocket."""

import secrets
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from openenv.core.env_server import Action, Environment, Observation, State, create_fastapi_app
from openenv.core.env_server.types import EnvironmentMetadata
from pydantic import ConfigDict, Field

from hybridmem.config import NotesConfig
from hybridmem.host.progress import silent
from hybridmem.recall.models import NoteModels
from hybridmem.train.experiments.policies import anchors, statements, stepped
from hybridmem.train.experiments.policies.search import Search
from hybridmem.train.experiments.policies.statements import Statement

_NAME = "hybridmem-recall"


class RecallAction(Action):
    """Any value is let through, so that a malformed action is penalised and not refused."""

    model_config = ConfigDict(extra="allow")
    kind: Any = Field(None, description="For a fact: store, overwrite or skip. For a query: answer or unknown.")
    anchor: Any = Field(None, description="The key under which the fact will be searched for.")
    priority: Any = Field(None, description="low, mid or high. With no slot free, the oldest of the lowest goes.")
    slot: Any = Field(None, description="The slot to overwrite.")
    result: Any = Field(None, description="Which of the results answers the query, from 0.")


class RecallObservation(Observation):
    phase: str
    fact: str = ""
    tag: str = ""
    slots: int = 0
    held: list[dict[str, Any]] = Field(default_factory=list)
    query: str = ""
    results: list[str] = Field(default_factory=list)
    error: str = ""
    accuracy: float | None = None
    fifo_accuracy: float | None = None


class Recall(Environment):
    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(self, pools: Mapping[str, Sequence[Statement]], search: Search) -> None:
        super().__init__()
        self._pools = pools
        self._search = search
        self._state = State()
        self._game: stepped.Game | None = None

    def reset(
        self,
        seed: int | None = None,
        episode_id: str | None = None,
        level: int = 1,
        split: str = "train",
        reward: str = "dense",
        **_: Any,
    ) -> RecallObservation:
        if level not in tuple(anchors.LEVELS) or split not in tuple(self._pools) or reward not in ("dense", "binary"):
            raise ValueError("level is 1 to 5, split is train, dev or test, and reward is dense or binary.")
        seed = secrets.randbits(32) if seed is None else seed
        episode = anchors.Episode(self._pools[split], int(level), seed)
        self._game = stepped.play(episode, self._search, reward == "binary")
        self._state = State(episode_id=episode_id or f"{split} {level} {seed}")
        return RecallObservation(**next(self._game))

    def step(self, action: RecallAction, timeout_s: float | None = None, **_: Any) -> RecallObservation:
        if self._game is None:
            return RecallObservation(phase="done", done=True, reward=0.0, error="Call reset first, over /ws.")
        self._state.step_count += 1
        return RecallObservation(**self._game.send(action.model_dump()))

    @property
    def state(self) -> State:
        return self._state

    def get_metadata(self) -> EnvironmentMetadata:
        about = "Keep facts in too few slots, under anchors of your own, and answer queries that come in other words."
        return EnvironmentMetadata(name=_NAME, description=about, version="1")


def create(notes: NotesConfig, device: str, clients: int) -> Any:
    pools = {split: statements.load(statements.DATA / split) for split in ("train", "dev", "test")}
    search = Search(NoteModels(notes, device, silent))
    # The models are loaded now, and not by several clients at once.
    search.related("-", ["-"])
    search.read("-", ["-"])
    return create_fastapi_app(partial(Recall, pools, search), RecallAction, RecallObservation, clients, env_name=_NAME)
