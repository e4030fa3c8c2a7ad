"""The models that gpu.py checks and times: those that use a GPU, and the ways to read with a pretrained network."""

from dataclasses import dataclass, field, replace
from typing import Any

import random_networks
import torch

from cohlab.models.base import Lexicon
from cohlab.models.config import Config
from cohlab.models.loading.registry import model_names, model_type

FULL_SIZE = {"pretrained": random_networks.MINILM}
SMALL = {"pretrained": random_networks.TINY, "batch_size": 2}


@dataclass(frozen=True)
class Case:
    """A built-in model, with some of its fields changed."""

    model: str
    changes: dict[str, Any] = field(default_factory=dict)
    adds_pretrained: bool = False  # to a model that by default has no such network

    @property
    def kind(self) -> Any:
        """The model's class."""
        return model_type(self.model)

    @property
    def is_pretrained(self) -> bool:
        """Whether it reads with a pretrained network."""
        return self.adds_pretrained or bool(self.kind.downloads(self.kind.config_type()))

    def config(self, fields: dict[str, Any]) -> Config:
        """Return its config, with those of `fields` that apply to it."""
        names = self.kind.config_type.options().keys() & fields.keys()
        if not self.is_pretrained:
            names.discard("pretrained")
        return self.kind.config_type(**{name: fields[name] for name in names} | self.changes)

    def build(self, lexicon: Lexicon, fields: dict[str, Any]) -> Any:
        """Build the model, with the same initial weights every time."""
        config = self.config(fields)
        base_name = self.kind.builds_on(config)
        base = Case(base_name).build(lexicon, fields) if base_name else None
        torch.manual_seed(0)
        with random_networks.standing_in():
            return self.kind(config, replace(lexicon, base=base))


def _why_left_out(name: str) -> str | None:
    try:
        return None if model_type(name).uses_gpu else "computes on the host"
    except ModuleNotFoundError as error:
        return f"needs {error.name}"


LEFT_OUT = {name: reason for name in model_names() if (reason := _why_left_out(name))}
# In the order in which they run: the likeliest to need a GPU come first, in case the time runs out.
CASES = {
    "transformer": Case("transformer"),
    "context": Case("context"),
    "transformer+pretrained": Case("transformer", adds_pretrained=True),
    "transformer+together": Case("transformer", {"together": True}, adds_pretrained=True),
    "contrastive+tuned": Case("contrastive", {"frozen_share": 0.0}),
}
CASES |= {name: Case(name) for name in model_names() if name not in LEFT_OUT}
