"""The config.json of a converted model."""

from importlib import import_module
from typing import Any

from transformers.configuration_utils import PreTrainedConfig
from transformers.models.auto.configuration_auto import AutoConfig

from hybridmem.errors import InputError

FORMAT = 1


class HybridmemConfig(PreTrainedConfig):
    """`base` is the base's own config, `settings` is ours, and `learned` gives the shape of each tensor that we add."""

    model_type = "hybridmem"

    def __init__(
        self,
        base: dict[str, Any] | None = None,
        settings: dict[str, Any] | None = None,
        learned: dict[str, list[int]] | None = None,
        learning: bool = True,
        format: int = FORMAT,
        **others: Any,
    ) -> None:
        if format > FORMAT:
            raise InputError(
                f"This model has format {format}, and this release reads up to {FORMAT}. Upgrade hybridmem."
            )
        self.base = base or {}
        self.settings = settings or {}
        self.learned = learned or {}
        self.learning = learning
        self.format = format
        super().__init__(**others)
        # Whoever has the config is about to look its model up. Any earlier, this import would be circular.
        import_module("hybridmem.hf.modeling")


AutoConfig.register(HybridmemConfig.model_type, HybridmemConfig, exist_ok=True)
