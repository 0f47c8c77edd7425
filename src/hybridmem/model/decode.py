"""`read` for one token in each of many sequences, which share the base's products and nothing else.

Within a chunk no weight changes. So a sequence's caches become one ring that is written in place, and its adapter
and fast weights become terms that are added to the base's products. The kernels find both through a table of
addresses, so a CUDA graph for each power of two serves any rows. A token that opens a chunk goes through `read` itself.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor

from hybridmem.kernels import int8, reference
from hybridmem.kernels.reference import TERMS, Rings, RowTerms, Term
from hybridmem.model import graphs, llama, precision
from hybridmem.model.cache import Cache, send
from hybridmem.model.llama import Model
from hybridmem.model.read import hold, read
from hybridmem.model.state import Factored, State, select
from hybridmem.weights import LowRank

# A ring is made for at most so many new tokens, since a reply seldom reaches its limit.
_LONGEST_RUN = 1024
_MOST_PROGRAMS = 32
_TURNS_AT_ONCE = 32
# A row of the table has the token, its position, the ring's entry, and then the entries of each matrix's terms.
_FIRST_TERM = 6

Program = TypeVar("Program")


class Row:
    """Continues a state of one row, which stays usable. `expected` only sizes the ring: more tokens are allowed.

    With `exact`, it never uses rounded weights.
    """

    def __init__(self, model: Model, state: State, expected: int, exact: bool = False) -> None:
        self.model = model
        self.rounds = precision.rounds(model) and not exact
        shared = [*model.weights.values(), *(part for term in model.lora.values() for part in term)]
        self.base = (model.ops, model.edit, self.rounds, *map(id, shared))
        """Rows with an equal `base` can take a step together."""
        self._expected = min(max(expected, 1), _LONGEST_RUN)
        self._restart(state)

    def step(self, token: int) -> Tensor:
        """Read one token, alone, and return the next one's logits."""
        step([self], [token])
        return self.logits

    def state(self) -> State:
        origin = self._origin
        count = self.position - origin.positions[0]
        if not count:
            return origin
        model = self.model
        window = min(self.position, model.config.window - 1)
        state = replace(origin, positions=(self.position,), logits=self.logits[None])
        state = replace(state, prefix=tuple(self._newest(layer, window) for layer in model.prefix))
        if not origin.learning:
            return replace(state, suffix=tuple(self._newest(layer, window) for layer in model.suffix))
        # The suffix keeps more than a window, so its older keys come from where this started.
        suffix = []
        for layer, old in zip(model.suffix, origin.suffix, strict=True):
            assert old is not None
            new = self._newest(layer, count)
            suffix.append(
                new._replace(key=torch.cat([old.key, new.key], 2), value=torch.cat([old.value, new.value], 2))
            )
        ids = send([self._ids], model.device)
        return hold(replace(state, suffix=tuple(suffix)), torch.cat(self._inputs)[None], ids, [count])

    def _restart(self, state: State) -> None:
        config = self.model.config
        self._origin = state
        self._ids: list[int] = []
        self._inputs: list[Tensor] = []
        self._ring: Tensor | None = None
        self._turned_sinks: list[Tensor] = []
        self.position = state.positions[0]
        self.logits = state.logits[0]
        self.room = min(config.chunk - state.pending[0], self._expected) if state.learning else self._expected
        """How many tokens it can take before one has to go through `read`."""
        if self.position < max(config.sinks, 1):
            # Only `read` notes sinks.
            self.room = 0

    def _read(self, token: int) -> None:
        state = self.state()
        self._ring = None
        self._restart(read(self.model, state, torch.tensor([[token]]))[1])

    def _slots(self, first: int, end: int) -> Tensor:
        """Find where these positions lie. The sinks keep the first slots, and the window goes round in the rest."""
        config = self.model.config
        positions = torch.arange(first, end, device=self.model.device)
        return positions.where(positions < config.sinks, config.sinks + (positions - config.sinks) % config.window)

    def _newest(self, layer: int, count: int) -> Cache:
        assert self._ring is not None
        key, value = self._ring[layer].index_select(2, self._slots(self.position - count, self.position))
        return Cache(key[None], value[None], *self._sinks[layer, :, None])

    def _open(self) -> Tensor:
        """Copy the caches into a ring, which is no longer than this run needs, and gather the row's own terms."""
        config = self.model.config
        state = self._origin
        caches = [cache for cache in state.prefix + state.suffix if cache]
        _, kv_heads, _, dim = caches[0].key.shape
        size = min(self.position + self.room, config.window + config.sinks)
        ring = caches[0].key.new_empty(len(caches), 2, kv_heads, size, dim)
        held = min(self.position, config.window - 1)
        slots = self._slots(self.position - held, self.position)
        for layer, cache in zip(ring, caches, strict=True):
            for half, tokens in zip(layer, cache[:2], strict=True):
                half.index_copy_(1, slots, tokens[0, :, tokens.shape[2] - held :])
        self._sinks = torch.cat([part for cache in caches for part in cache[2:]]).unflatten(0, (-1, 2))
        ring[:, :, :, : config.sinks] = self._sinks
        self._origin = replace(state, prefix=(), suffix=state.suffix if state.learning else ())

        self._terms: dict[str, list[Callable[[Tensor], Tensor]]] = {}
        self._entries: dict[str, list[int]] = {}
        for name in {*self.model.adapter, *state.fast}:
            terms = self._own_terms(name)
            self._entries[name] = reference.term_entries([term for term, _ in terms])
            self._terms[name] = [precision.rounded_term(*pair) if self.rounds else pair[0] for pair in terms]
        return ring

    def _own_terms(self, name: str) -> list[tuple[Term, Sequence[Tensor]]]:
        """List what this row adds to a matrix, each term with the tensors that it is made from."""
        terms: list[tuple[Term, Sequence[Tensor]]] = []
        adapter = self.model.adapter.get(name)
        if adapter is not None:
            terms.append((Term.of(*adapter), adapter))
        fast = self._origin.fast.get(name)
        if isinstance(fast, Factored):
            terms.append((Term.of(fast.a[0], fast.b[0]), fast))
        elif fast is not None:
            terms.append((Term(None, fast.delta[0].to(self.model.dtype).contiguous()), [fast.delta]))
        return terms

    def _prepare(self) -> tuple[Tensor, tuple[int, int]]:
        """Make the ring ready for the next token. Return it, with that token's slot and how many slots it sees."""
        if self._ring is None:
            self._ring = self._open()
        window = self.model.config.window
        sinks = self.model.config.sinks
        shift = self.position - (window + sinks - 1)
        if sinks and shift > 0:
            self._turned_sinks = self._turned_sinks or self._turn_sinks(shift)
            self._ring[:, 0, :, :sinks] = self._turned_sinks.pop(0)
        return self._ring, (sinks + (self.position - sinks) % window, min(self.position + 1, window + sinks))

    def _turn_sinks(self, shift: int) -> list[Tensor]:
        """Turn the sinks' keys on by `shift` positions and by the next few, to stay just behind the window."""
        shifts = torch.arange(shift, shift + min(self.room, _TURNS_AT_ONCE), device=self.model.device)
        angles = shifts.view(-1, 1, 1, 1, 1) * self.model.frequencies
        cos = angles.cos().float()
        sin = angles.sin().float()
        keys = self._sinks[:, 0]
        turned = reference.rotate(keys, torch.cat([cos, cos], -1), torch.cat([-sin, sin], -1))
        for layer in self.model.architecture.unrotated:
            turned[:, layer] = keys[layer]
        return list(turned)

    def _advance(self, token: int, inputs: Tensor, logits: Tensor) -> None:
        self.position += 1
        self.room -= 1
        self.logits = logits
        if self._origin.learning:
            self._ids.append(token)
            self._inputs.append(inputs)


def split(model: Model, state: State, expected: int, exact: bool = False) -> list[Row]:
    """Make a `Row` of each row of a state."""
    return [Row(model.select([row]), select(state, [row]), expected, exact) for row in range(len(state.positions))]


@torch.no_grad()
def step(rows: Sequence[Row], tokens: Sequence[int]) -> None:
    """Read one token in each row. Rows of one base go through it together."""
    batches: dict[object, dict[Row, int]] = {}
    for row, token in zip(rows, tokens, strict=True):
        if row.room:
            batches.setdefault(row.base, {})[row] = token
        else:
            row._read(token)
    for batch in batches.values():
        inputs, logits = _forward(list(batch), list(batch.values()))
        for number, (row, token) in enumerate(batch.items()):
            row._advance(token, inputs[number], logits[number])


def _forward(rows: Sequence[Row], tokens: Sequence[int]) -> Sequence[Tensor]:
    """Return the prefix's output and the logits. A graph returns more rows than it was given."""
    first = rows[0]
    rings, places = zip(*(row._prepare() for row in rows), strict=True)
    graphed = graphs.available(first.model.device) and first.model.ops.name == "triton"
    # A graph would keep the rows' LoRAs, and the results of a hook, as they were when it was captured.
    graphed = graphed and not (first.model.row_lora or first.model.edited)
    # With the fast matrices always there, a graph outlasts a row's first inner step.
    names = sorted(set(first.model.fast_names if graphed else ()).union(*(row._terms for row in rows)))
    table = []
    for row, token, ring, place in zip(rows, tokens, rings, places, strict=True):
        table.append([token, row.position, *reference.ring_entry(ring, *place)])
        for name in names:
            table[-1] += row._entries.get(name, [0] * 3 * TERMS)
    model = _shared_model(first, len(rows))

    if graphed:
        size = 1 << (len(rows) - 1).bit_length()
        padded = torch.tensor(table + [[0] * len(table[0])] * (size - len(rows)))
        work = partial(_through_model, model, (), (), dict.fromkeys(names, ()), {})
        key = first.base, size, *names
        return _program(first.model, key, lambda: graphs.Graph(work, send(padded, model.device))).run(padded)
    terms = {name: [row._terms.get(name, ()) for row in rows] for name in names}
    row_lora = {}
    for name in first.model.row_lora:
        row_lora[name] = LowRank(*map(torch.cat, zip(*(row.model.row_lora[name] for row in rows), strict=True)))
    return _through_model(model, rings, places, terms, row_lora, send(table, model.device))


@torch.inference_mode()
def _through_model(
    shared: Model,
    rings: Sequence[Tensor],
    places: Sequence[tuple[int, int]],
    terms: Mapping[str, Sequence[Sequence[Callable[[Tensor], Tensor]]]],
    row_lora: Mapping[str, LowRank],
    table: Tensor,
) -> tuple[Tensor, Tensor]:
    """Take one step. The Triton kernels need only `table`, and the others go by the lists."""
    row_terms = {}
    for number, name in enumerate(terms):
        entries = table.narrow(1, _FIRST_TERM + 3 * TERMS * number, 3 * TERMS)
        row_terms[name] = RowTerms(terms[name], entries, len(shared.weights[f"{name}.weight"]))
    model = replace(shared, row_terms=row_terms, row_lora=row_lora)
    # `shared` has its rotary frequencies on the device already. Nothing may be copied there during a capture.
    rotation, _ = llama.rotations(shared, table[:, 1:2], 0)
    span = llama.Span((), (), table[:, 1], rotation, None, Rings(rings, places, table[:, 2:_FIRST_TERM]))
    x = llama.embed(model, table[:, :1])
    inputs, _ = llama.blocks(model, model.prefix, x, span, [None] * len(model.prefix))
    hidden, _ = llama.blocks(model, model.suffix, inputs, span, [None] * len(model.suffix))
    return inputs, llama.head(model, hidden[:, 0])


def _shared_model(row: Row, rows: int) -> Model:
    """Return what a batch of this row's base multiplies by. It keeps no session's weights alive."""
    rounding = None
    if row.rounds:
        rounding = int8.quantise if rows <= int8.FEW_ROWS else int8.halve

    def make() -> Model:
        return precision.for_decoding(replace(row.model, adapter={}, row_lora={}, programs={}), rounding)

    # The variant may have the LoRA folded in. That is kept too, so that no other tensor takes an id in the key.
    return _program(row.model, (row.base, rounding), lambda: (make(), row.model.lora))[0]


def _program(model: Model, key: object, make: Callable[[], Program]) -> Program:
    program = model.programs.get(key)
    if program is None:
        if len(model.programs) >= _MOST_PROGRAMS:
            model.programs.clear()
        program = model.programs[key] = make()
    return program
