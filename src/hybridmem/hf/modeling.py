"""A `PreTrainedModel` around `read`. The base's own modules hold the weights, and are never run."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, GenerationConfig, GenerationMixin, PreTrainedModel
from transformers.modeling_outputs import CausalLMOutputWithPast

from hybridmem import weights
from hybridmem.config import Config, override
from hybridmem.hf.configuration import HybridmemConfig
from hybridmem.kernels import ops
from hybridmem.model import decode, initialisation, loading
from hybridmem.model.llama import EMBEDDING, HEAD, Model
from hybridmem.model.read import read
from hybridmem.model.state import State, start

# transformers 5.24 renamed it.
_CACHE = "cache" if "cache" in CausalLMOutputWithPast.__dataclass_fields__ else "past_key_values"
_LEARNED = "learned."


@dataclass
class HybridmemCache:
    """The window and the fast weights. Its size does not grow with the text."""

    rows: list[decode.Row]
    seen: int = 0
    is_compileable: ClassVar[bool] = False

    def get_seq_length(self, layer_idx: int = 0) -> int:
        return self.seen

    def reorder_cache(self, rows: Tensor) -> None:
        self.rows = [_row(self.rows[row].model, self.rows[row].state()) for row in rows.tolist()]


def _row(model: Model, state: State) -> decode.Row:
    return decode.Row(model, state, model.config.chunk)


class HybridmemForCausalLM(PreTrainedModel, GenerationMixin):
    """For inference. Each call of `generate` is a session of its own, which learns as it reads and stores nothing."""

    config_class = HybridmemConfig
    base_model_prefix = "model"
    _tied_weights_keys: ClassVar = {HEAD: EMBEDDING}
    _keep_in_fp32_modules_strict: ClassVar = ["learned"]
    # Fast weights cannot be wound back, as assisted decoding would need.
    _is_stateful = True

    def __init__(self, config: HybridmemConfig) -> None:
        super().__init__(config)
        described = AutoConfig.for_model(**config.base | {"dtype": torch.get_default_dtype()})
        self.model = AutoModel.from_config(described)
        self.lm_head = nn.Linear(described.hidden_size, described.vocab_size, bias=False)
        self.learned = nn.ParameterDict(
            {
                _flat(name): nn.Parameter(torch.zeros(shape), requires_grad=False)
                for name, shape in config.learned.items()
            }
        )
        self.post_init()

    @classmethod
    def _supports_default_dynamic_cache(cls) -> bool:
        return False

    @torch.no_grad()
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        cache: HybridmemCache | None = None,
        past_key_values: HybridmemCache | None = None,
        logits_to_keep: int = 0,
        use_cache: bool | None = None,
        **_: Any,
    ) -> Any:
        cache = cache or past_key_values or self._open(len(input_ids))
        real = torch.ones_like(input_ids) if attention_mask is None else attention_mask[:, -input_ids.shape[1] :]
        logits = _read(cache, input_ids, real.bool(), every=logits_to_keep != 1 or labels is not None)
        cache.seen += input_ids.shape[1]
        loss = None if labels is None else F.cross_entropy(logits[:, :-1].flatten(0, 1), labels[:, 1:].flatten())
        kept = {_CACHE: None if use_cache is False else cache}
        return CausalLMOutputWithPast(loss=loss, logits=logits[:, -logits_to_keep:], **kept)

    def _open(self, rows: int) -> HybridmemCache:
        """Build our model from the parameters as they are now, since they may have been moved or cast."""
        held = {name: tensor.detach() for name, tensor in self.state_dict().items()}
        base = {name: tensor for name, tensor in held.items() if not name.startswith(_LEARNED)}
        device = base[EMBEDDING].device
        dtype = base[EMBEDDING].dtype
        settings = override(Config(), self.config.settings)
        shape = loading.architecture(self.model.config)
        model = initialisation.apply(
            Model(settings, shape, base, ops.select("auto", device, dtype), fingerprint=""),
            {name: held[_LEARNED + _flat(name)].float() for name in self.config.learned},
        )
        state = start(model, learning=self.config.learning)
        return HybridmemCache([_row(model, state) for _ in range(rows)])


def _flat(name: str) -> str:
    return name.replace(".", "-")


def _read(cache: HybridmemCache, ids: Tensor, real: Tensor, every: bool) -> Tensor:
    """Padding, on either side, is taken out before reading."""
    if ids.shape[1] == 1 and real.all():
        decode.step(cache.rows, ids[:, 0].tolist())
        return torch.stack([row.logits for row in cache.rows])[:, None]
    logits = cache.rows[0].logits.new_zeros(len(ids), ids.shape[1] if every else 1, len(cache.rows[0].logits))
    for number, row in enumerate(cache.rows):
        output, state = read(
            row.model, row.state(), ids[number, real[number]][None], want="logits" if every else "next"
        )
        cache.rows[number] = _row(row.model, state)
        if every:
            logits[number, real[number]] = output.logits[0].view(-1, logits.shape[2])
        else:
            logits[number] = state.logits
    return logits


def convert(base: loading.Base, model: Model, init: initialisation.Init | None) -> HybridmemForCausalLM:
    """Wrap a calibrated `model`, with `init` and any adapter on it. The result shares its base's weights."""
    trained = {name: tensor for name, tensor in (init.tensors if init else {}).items() if ".lora_" not in name}
    rules = {name: tensor for name, tensor in trained.items() if not name.endswith(initialisation.DENSE)}
    learned = (
        initialisation.neutral_rules(model) | rules | weights.flatten(weights.add([model.lora, model.adapter]), "")
    )
    described = base.description.to_dict()
    stops = sorted(base.stops)
    config = HybridmemConfig(
        described,
        {key: value for key, value in asdict(model.config).items() if key not in ("dtype", "sleep", "train")},
        {name: list(tensor.shape) for name, tensor in learned.items()},
        **{key: described[key] for key in ("vocab_size", "tie_word_embeddings")},
    )
    with torch.device("meta"):
        converted = HybridmemForCausalLM(config)
    added = {_LEARNED + _flat(name): tensor.to(model.device, torch.float32).clone() for name, tensor in learned.items()}
    # A quantised model's matrices are in the checkpoint's type, and its norms in fp32.
    dtype = model.weights[EMBEDDING].dtype
    held = {name: weight.to(dtype) for name, weight in model.weights.items()}
    converted.load_state_dict(held | added, assign=True)
    converted.model.rotary_emb = type(converted.model.rotary_emb)(converted.model.config).to(model.device)
    converted.tie_weights()
    padding = base.tokenizer.pad_token_id
    converted.generation_config = GenerationConfig(
        eos_token_id=stops, pad_token_id=stops[0] if padding is None else padding
    )
    return converted.eval().requires_grad_(False)


AutoModelForCausalLM.register(HybridmemConfig, HybridmemForCausalLM, exist_ok=True)
