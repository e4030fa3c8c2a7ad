"""Networks with random weights that stand in for Hugging Face's, on a host without that library or a network.

They have BERT's layers, in plain torch, and just as much of the library's interface as cohlab's models call.
In shapes, B is sequences, L their pieces, and F features.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch
from zlib import crc32

import torch
from torch import Tensor, nn
from torch.nn import functional

from cohlab.models.parts import hub, together


@dataclass(frozen=True)
class Shape:
    """A network's sizes, under the library's names."""

    vocab_size: int
    hidden_size: int
    num_hidden_layers: int
    num_attention_heads: int
    max_position_embeddings: int = 512
    bos_token_id: int = 1


TINY, MINILM = "random/tiny", "random/minilm"  # values of `model.pretrained`
SHAPES = {TINY: Shape(200, 16, 2, 2), MINILM: Shape(30_522, 384, 6, 12)}


class Output(dict[str, Any]):
    """A result whose entries are attributes too."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


class Tokenizer:
    """Makes one piece of each word, by a hash."""

    cls_token_id = bos_token_id = 1
    sep_token_id = eos_token_id = 2
    first_word_id = 3

    def __init__(self, shape: Shape) -> None:
        self.word_ids = shape.vocab_size - self.first_word_id
        self.model_max_length = shape.max_position_embeddings

    def __call__(
        self, texts: Any, second: str = "", add_special_tokens: bool = True, max_length: int | None = None, **_: Any
    ) -> Output:
        """Return the `input_ids` of a list of texts, or of one text and the `second` of its pair."""
        if second:
            left, right = self([texts, second]).input_ids
            sides = [None, *[0] * (len(left) - 2), None, *[1] * (len(right) - 2), None]
            return Output(input_ids=left + right[1:], sequence_ids=lambda: sides)
        rows = [[self.first_word_id + crc32(word.encode()) % self.word_ids for word in text.split()] for text in texts]
        if add_special_tokens:
            most_words = (max_length or self.model_max_length) - 2
            rows = [[self.cls_token_id, *row[:most_words], self.sep_token_id] for row in rows]
        return Output(input_ids=rows)


def _attend(module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Any, **options: Any) -> tuple[Tensor, None]:
    """Return [B, L, heads, size] the attention of inputs [B, heads, L, size], as the library's functions do."""
    attended = functional.scaled_dot_product_attention(query, key, value, mask, is_causal=options["is_causal"])
    return attended.transpose(1, 2), None


class Layer(nn.Module):
    """A post-norm transformer layer."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        size, self.heads = shape.hidden_size, shape.num_attention_heads
        self.project, self.mix = nn.Linear(size, 3 * size), nn.Linear(size, size)
        self.feed = nn.Sequential(nn.Linear(size, 4 * size), nn.GELU(), nn.Linear(4 * size, size))
        self.first_norm, self.second_norm = nn.LayerNorm(size), nn.LayerNorm(size)

    def forward(self, states: Tensor, mask: Tensor | None, attend: Callable[..., Any], **options: Any) -> Tensor:
        query, key, value = self.project(states).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended, _ = attend(self, query, key, value, mask, **options)
        states = self.first_norm(states + self.mix(attended.flatten(2)))
        return self.second_norm(states + self.feed(states))


class Network(nn.Module):
    """An encoder, or if `causal` a language model."""

    def __init__(self, shape: Shape, causal: bool) -> None:
        super().__init__()
        self.config, self.causal = shape, causal
        self.attend: Callable[..., Any] = _attend
        self.words = nn.Embedding(shape.vocab_size, shape.hidden_size)
        self.positions = nn.Embedding(shape.max_position_embeddings, shape.hidden_size)
        self.layers = nn.ModuleList(Layer(shape) for _ in range(shape.num_hidden_layers))
        self.head = nn.Linear(shape.hidden_size, shape.vocab_size) if causal else None

    @property
    def device(self) -> torch.device:
        return self.words.weight.device

    def get_input_embeddings(self) -> nn.Module:
        return self.words

    def is_backend_compatible(self) -> bool:
        return True

    def use_attention(self, attend: Callable[..., Any]) -> None:
        self.attend = attend

    def forward(
        self, input_ids: Tensor, attention_mask: Any = None, position_ids: Any = None, **options: Any
    ) -> Output:
        """Return the `last_hidden_state` [B, L, F], and a language model's `logits`."""
        if position_ids is None:
            position_ids = torch.arange(input_ids.shape[1], device=input_ids.device)
        mask = None if attention_mask is None else attention_mask.bool()[:, None, None]
        states = self.words(input_ids) + self.positions(position_ids)
        for layer in self.layers:
            states = layer(states, mask, self.attend, is_causal=self.causal, **options)
        return Output(last_hidden_state=states, logits=self.head(states) if self.head else None)


@contextmanager
def standing_in() -> Iterator[None]:
    """Within the block, a model that names one of `SHAPES` as its `pretrained` gets such a network."""

    def load(name: str, causal: bool = False) -> tuple[Tokenizer, Network]:
        return Tokenizer(SHAPES[name]), Network(SHAPES[name], causal)

    with (
        patch.multiple(hub, load=load, load_language_model=lambda name: load(name, True), pinned=lambda name: name),
        patch.object(together, "use_attention", Network.use_attention),
    ):
        yield
