"""Direct versions of the models, as one would first write them from the papers.

Each takes its weights from one of ours, so the two must give the same outputs: the tests check that,
and the speed benchmarks time them against each other.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from cohlab.models.batch import Batch
from cohlab.models.parts.regression import true_positions


def sentences_of(batch: Batch) -> list[Tensor]:
    return list(batch.tokens.split(batch.lengths.tolist()))


def convolve(encoder: Any, sentences: list[Tensor], bank: slice = slice(None), pad_to: int = 0) -> Tensor:
    """[S, F] by `conv1d` over sentences padded to the longest, or to `pad_to` tokens."""
    tokens = pad_sequence(sentences, batch_first=True)
    tokens = functional.pad(tokens, (0, max(0, max(pad_to, encoder.width - 2 * encoder.margin) - tokens.shape[1])))
    weight = encoder.bank.weight[bank].view(-1, encoder.width, encoder.words.size).mT
    words = functional.embedding(tokens, encoder.words.weight, padding_idx=0).mT
    maps = encoder.activation(functional.conv1d(words, weight, encoder.bank.bias[bank], padding=encoder.margin))
    windows = torch.tensor([max(1, len(each) + 2 * encoder.margin - encoder.width + 1) for each in sentences])
    return maps.masked_fill(torch.arange(maps.shape[2]) >= windows[:, None, None], -torch.inf).max(dim=2).values


def dcm_logits(model: Any, cliques: list[list[Tensor]]) -> Tensor:
    """Equations 2 to 6 for a batch of cliques, each of which encodes its own sentences."""
    filters, places = model.config.filters, range(model.config.clique_size)
    banks = [slice(filters * (place % model.banks), filters * (place % model.banks + 1)) for place in places]
    vectors = [convolve(model.encoder, [each[place] for each in cliques], banks[place]) for place in places]
    similarities = [
        ((vectors[place] @ model.bilinear[place]) * vectors[place + 1]).sum(1, keepdim=True)
        for place in places[:-1]
        if model.config.similarity
    ]
    return model.output(model.hidden(torch.cat([*vectors, *similarities], dim=1)).tanh())[:, 0]


def dcm_cliques(model: Any, batch: Batch, gold: Tensor) -> tuple[list[list[Tensor]], Tensor]:
    """The training cliques and their labels, for documents no shorter than the clique."""
    sentences, size, cliques, labels = sentences_of(batch), model.config.clique_size, [], []
    shuffles = batch.shuffles(0, model.config.negatives).tolist()
    for start, count, true, others in zip(
        batch.starts.tolist(), batch.sizes.tolist(), gold.tolist(), shuffles, strict=True
    ):
        windows = [[order[at : at + size] for at in range(count - size + 1)] for order in (true, *others)]
        negatives = [each for order in windows[1:] for each in order if each not in windows[0]]
        cliques += [[sentences[start + index] for index in each] for each in windows[0] + negatives]
        labels += [1.0] * len(windows[0]) + [0.0] * len(negatives)
    return cliques, torch.tensor(labels)


def dcm_loss(model: Any, batch: Batch, gold: Tensor) -> Tensor:
    cliques, labels = dcm_cliques(model, batch, gold)
    weights = labels + (1 - labels) / model.config.negatives
    return functional.binary_cross_entropy_with_logits(dcm_logits(model, cliques), labels, weights, reduction="sum")


def cnn_loss(model: Any, batch: Batch, gold: Tensor) -> Tensor:
    predicted = model.network(convolve(model.encoder, sentences_of(batch), pad_to=64))
    return (predicted - true_positions(batch, gold)).square().sum()


def read(reader: Any, sequences: list[Tensor]) -> Tensor:
    """A `SequenceEncoder`'s LSTMs over one padded batch."""
    summaries = []
    for backwards, lstm in enumerate(reader.directions):
        states = lstm(pad_sequence([each.flip(0) if backwards else each for each in sequences]))[0]
        last = torch.tensor([len(each) - 1 for each in sequences])
        if reader.pooling == "last":
            summaries.append(states[last, torch.arange(len(last))])
        else:
            padding = torch.arange(len(states))[:, None] > last
            summaries.append(states.masked_fill(padding[..., None], -torch.inf).max(dim=0).values)
    return torch.cat(summaries, dim=1)


def encoded_documents(model: Any, batch: Batch) -> list[Tensor]:
    """Each document's sentence vectors. The words are looked up once, as a careful loop would."""
    words = model.encoder.words(batch.tokens).split(batch.lengths.tolist())
    spans = zip(batch.starts.tolist(), batch.sizes.tolist(), strict=True)
    return [read(model.encoder.reader, list(words[start : start + size])) for start, size in spans]


def context_loss(model: Any, batch: Batch, gold: Tensor) -> Tensor:
    predicted = []
    for sentences in encoded_documents(model, batch):
        for sentence in sentences:
            paragraph = read(model.reader, [torch.cat([sentence[None], sentences])])[0]
            predicted.append(model.network(torch.cat([sentence, paragraph, torch.tensor([len(sentences) / 10])])[None]))
    return (torch.cat(predicted) - true_positions(batch, gold)).square().sum()


def first_next_loss(model: Any, batch: Batch, gold: Tensor) -> Tensor:
    total = torch.zeros(())
    roles = [model.roles[name].weight for name in ("candidate", "previous", "second_previous")]
    weight = torch.cat([*roles, model.offsets.weight, model.context.weight], dim=1)
    for sentences, order in zip(encoded_documents(model, batch), gold.tolist(), strict=True):
        size, none = len(sentences), torch.zeros(sentences.shape[1])
        for step in range(size - 1):
            free = sorted(order[step:size])
            placed = [sentences[order[step - back]] if step >= back else none for back in (1, 2)]
            offsets = torch.tensor([step / 10, step / (size - 1)])
            shared = torch.cat([*placed, offsets, read(model.reader, [sentences[free]])[0]])
            features = torch.cat([sentences[free], shared.expand(len(free), -1)], dim=1)
            logits = model.head(functional.linear(features, weight, model.offsets.bias))
            labels = torch.tensor([float(each == order[step]) for each in free])
            weights = labels + (1 - labels) / (len(free) - 1)
            total = total + functional.binary_cross_entropy_with_logits(logits, labels, weights, reduction="sum")
    return total


def python_beam(scores: list[list[float]], width: int) -> list[int]:
    """Beam search over `scores[i][j]`, that i precedes j, summed over all pairs."""
    beams: list[tuple[float, list[int]]] = [(0.0, [])]
    for _ in scores:
        extended = []
        for total, prefix in beams:
            free = [each for each in range(len(scores)) if each not in prefix]
            extended += [(total + sum(scores[each][later] for later in free), [*prefix, each]) for each in free]
        beams = sorted(extended, key=lambda beam: -beam[0])[:width]
    return beams[0][1]


LOSSES = {"dcm": dcm_loss, "cnn": cnn_loss, "context": context_loss, "first_next": first_next_loss}
