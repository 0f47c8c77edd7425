"""The `tiny` base: a random Llama with a byte tokenizer, written as an ordinary Hugging Face folder."""

import json
from pathlib import Path

import numpy as np
import safetensors.numpy
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from hybridmem.host.files import cache_folder, write_atomically
from hybridmem.model.checkpoint import shapes

_CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "vocab_size": 258,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 4,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 16,
    "max_position_embeddings": 8192,
    "tie_word_embeddings": False,
    "bos_token_id": 256,
    "eos_token_id": 257,
    "pad_token_id": 257,
}
_TOKENIZER_CONFIG = {
    "tokenizer_class": "PreTrainedTokenizerFast",
    "bos_token": "<|im_start|>",
    "eos_token": "<|im_end|>",
    "pad_token": "<|im_end|>",
    "chat_template": (
        "{% for turn in messages %}<|im_start|>{{ turn.role }}\n{{ turn.content }}<|im_end|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    ),
}


def folder() -> Path:
    path = cache_folder() / "tiny-1"
    if not (path / "config.json").exists():
        write_atomically(path / "model.safetensors", safetensors.numpy.save(_weights(), {"format": "pt"}))
        write_atomically(path / "tokenizer.json", _tokenizer().to_str().encode())
        write_atomically(path / "tokenizer_config.json", json.dumps(_TOKENIZER_CONFIG).encode())
        write_atomically(path / "config.json", json.dumps(_CONFIG).encode())
    return path


def _weights() -> dict[str, np.ndarray]:
    # NumPy promises never to change this generator's stream, so memories made on `tiny` keep their base.
    random = np.random.RandomState(0)
    return {
        name: (random.normal(0, shape[1] ** -0.5, shape) if len(shape) == 2 else np.ones(shape)).astype(np.float32)
        for name, shape in sorted(shapes(_CONFIG).items())
    }


def _tokenizer() -> Tokenizer:
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: index for index, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    return tokenizer
