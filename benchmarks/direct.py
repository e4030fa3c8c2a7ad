"""Direct versions of the models, as one would first write them from the papers.

Each takes its weights from one of ours, so the two must give the same outputs: the tests check that,
and the speed benchmarks time them against each other.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from cohlab.models.batch import Batch
from cohlab.models.fitness import disturbed
from cohlab.models.parts.evolution import agreement
from cohlab.models.parts.pairs import Pairs
from cohlab.models.parts.regression import true_positions
from cohlab.models.recursive import binarised


def sentences_of(batch: Batch) -> list[Tensor]:
    return list(batch.tokens.split(batch.lengths.tolist()))


def convolve(encoder: Any, sentences: list[Tensor], bank: slice = slice(None), pad_to: int = 0) -> Tensor:
    """[S, F] by `conv1d` over sentences padded to the longest, or to `pad_to` tokens."""
    tokens = pad_sequence(sentences, batch_first=True)
    tokens = functional.pad(tokens, (0, max(0, max(pad_to, encoder.width - 2 * encoder.margin) - tokens.shape[1])))
    weight = encoder.bank.weight[bank].view(-1, encoder.width, encoder.words.size).mT
    words = functional.embedding(tokens, encoder.words.weight, padding_idx=0).mT
    maps = encoder.activation(functional.conv1d(words, weight, encoder.bank.bias[bank], padding=encoder.margin))
    windows = tokens.new_tensor([max(1, len(each) + 2 * encoder.margin - encoder.width + 1) for each in sentences])
    past = torch.arange(maps.shape[2], device=maps.device) >= windows[:, None, None]
    return maps.masked_fill(past, -torch.inf).max(dim=2).values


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
    return cliques, torch.tensor(labels, device=batch.device)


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
        last = torch.tensor([len(each) - 1 for each in sequences], device=states.device)
        if reader.pooling == "last":
            summaries.append(states[last, torch.arange(len(last), device=last.device)])
        else:
            padding = torch.arange(len(states), device=last.device)[:, None] > last
            summaries.append(states.masked_fill(padding[..., None], -torch.inf).max(dim=0).values)
    return torch.cat(summaries, dim=1)


def cbow_loss(model: Any, batch: Batch, gold: Tensor) -> Tensor:
    tokens = pad_sequence(sentences_of(batch), batch_first=True)
    predicted = model.network(model.encoder.words(tokens).sum(1) / batch.lengths[:, None])
    return (predicted - true_positions(batch, gold)).square().sum()


def lstm_loss(model: Any, batch: Batch, gold: Tensor) -> Tensor:
    words = model.encoder.words(batch.tokens).split(batch.lengths.tolist())
    return (model.network(read(model.encoder.reader, list(words))) - true_positions(batch, gold)).square().sum()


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
            predicted.append(
                model.network(torch.cat([sentence, paragraph, sentence.new_full((1,), len(sentences) / 10)])[None])
            )
    return (torch.cat(predicted) - true_positions(batch, gold)).square().sum()


def first_next_loss(model: Any, batch: Batch, gold: Tensor) -> Tensor:
    total = torch.zeros((), device=batch.device)
    roles = [model.roles[name].weight for name in ("candidate", "previous", "second_previous")]
    weight = torch.cat([*roles, model.offsets.weight, model.context.weight], dim=1)
    for sentences, order in zip(encoded_documents(model, batch), gold.tolist(), strict=True):
        size, none = len(sentences), sentences.new_zeros(sentences.shape[1])
        for step in range(size - 1):
            free = sorted(order[step:size])
            placed = [sentences[order[step - back]] if step >= back else none for back in (1, 2)]
            offsets = sentences.new_tensor([step / 10, step / (size - 1)])
            shared = torch.cat([*placed, offsets, read(model.reader, [sentences[free]])[0]])
            features = torch.cat([sentences[free], shared.expand(len(free), -1)], dim=1)
            logits = model.head(functional.linear(features, weight, model.offsets.bias))
            labels = sentences.new_tensor([float(each == order[step]) for each in free])
            weights = labels + (1 - labels) / (len(free) - 1)
            total = total + functional.binary_cross_entropy_with_logits(logits, labels, weights, reduction="sum")
    return total


def pairwise_loss(model: Any, batch: Batch, gold: Tensor) -> Tensor:
    total, weight = torch.zeros((), device=batch.device), torch.cat([model.first.weight, model.second.weight], dim=1)
    for sentences, order in zip(encoded_documents(model, batch), gold, strict=True):
        earlier, later = sentences[order[torch.triu_indices(len(sentences), len(sentences), 1, device=gold.device)]]
        joined = torch.cat([torch.cat([earlier, later], dim=1), torch.cat([later, earlier], dim=1)])
        right, wrong = model.head(functional.linear(joined, weight, model.first.bias)).chunk(2)
        total = total - functional.logsigmoid(right).sum() - functional.logsigmoid(-wrong).sum()
    return total


def window_loss(model: Any, batch: Batch, gold: Tensor, documents: list[Tensor]) -> Tensor:
    """Li and Hovy's network over each document's sentence vectors."""
    network, total = model.cliques, torch.zeros((), device=batch.device)
    for sentences, cliques, positive, negative in zip(
        documents, *network.examples(batch.host, gold.cpu()), strict=True
    ):
        used = positive | negative
        cliques, labels = cliques[used].to(batch.device), positive[used].float().to(batch.device)
        padded = functional.pad(sentences, (0, 0, 0, len(batch.places) - len(sentences)))
        joined = torch.cat([torch.cat([padded, marks])[cliques[:, at]] for at, marks in enumerate(network.marks)], 1)
        logits, weights = (
            network.output(network.hidden(joined).tanh())[:, 0],
            labels + (1 - labels) / model.config.negatives,
        )
        total = total + functional.binary_cross_entropy_with_logits(logits, labels, weights, reduction="sum")
    return total


def recurrent_loss(model: Any, batch: Batch, gold: Tensor) -> Tensor:
    encoder = model.cliques.encoder
    vectors = [encoder.cell(each)[1][0] for each in encoder.words(batch.tokens).split(batch.lengths.tolist())]
    return window_loss(model, batch, gold, list(torch.stack(vectors).split(batch.sizes.tolist())))


def recursive_loss(model: Any, batch: Batch, gold: Tensor) -> Tensor:
    encoder, parses, vectors = model.cliques.encoder, batch.parses, []
    assert parses is not None
    words = encoder.words(torch.tensor(parses.rows, dtype=torch.int64, device=batch.device)).unbind()
    for span in parses.spans():
        nodes = list(words[span])
        for left, right, _ in binarised(tuple(parses.heads[span].tolist())):
            nodes.append(encoder.compose(torch.cat([nodes[left], nodes[right]])).tanh())
        vectors.append(nodes[-1])
    return window_loss(model, batch, gold, list(torch.stack(vectors).split(batch.sizes.tolist())))


def read_sets(model: Any, batch: Batch) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """For each document: its sentences [n, H], relations [n, n, P] and logits of precedence [n, n].

    The links between words are the model's own, for the whole batch at once.
    """
    sizes, heads = batch.sizes.tolist(), model.config.heads
    linked = model.links(batch, Pairs.of(batch)).split([size * size for size in sizes])
    for vectors, lengths, flat in zip(encoded_documents(model, batch), batch.lengths.split(sizes), linked, strict=True):
        size = len(vectors)
        links, counts = flat.view(size, size, -1), torch.stack([torch.full_like(lengths, size), lengths], dim=1)
        sentences = model.enter(torch.cat([vectors, counts.log() - 2], dim=1))
        for layer in model.attention:
            query, key, value = layer.project(sentences).view(size, 3, heads, -1).unbind(1)
            bias, seen = layer.from_links(links).split([heads, sentences.shape[1]], dim=2)
            weights = (torch.einsum("ihd,jhd->ijh", query, key) / key.shape[2] ** 0.5 + bias).softmax(1)
            attended = torch.einsum("ijh,ijhd->ihd", weights, value + seen.unflatten(2, (heads, -1)))
            sentences = sentences + layer.mix(attended.flatten(1))
            sentences = sentences + layer.feed(sentences)
        sentences = model.norm(sentences)
        first, first_factor, second, second_factor = model.ends(sentences).chunk(4, dim=1)
        relations = model.relate(
            first[:, None] + second + first_factor[:, None] * second_factor + model.join_links(links)
        )
        leaning = model.precedence(relations)[..., 0]
        yield sentences, relations, leaning - leaning.T


def over_pairs(terms: Tensor, order: Tensor) -> Tensor:
    return terms[order][:, order].triu(1).sum()


def transformer_loss(model: Any, batch: Batch, gold: Tensor) -> Tensor:
    pointer, total = model.pointer, torch.zeros((), device=batch.device)
    for (sentences, relations, precedes), padded in zip(read_sets(model, batch), gold, strict=True):
        size = len(sentences)
        order = padded[:size]
        total = total - 4 * over_pairs(functional.logsigmoid(precedes), order) / size
        own, relations = pointer.own(sentences[order]), relations[order][:, order]  # in their true order from here on
        after, pooled = pointer.after(relations).chunk(2, dim=2), pointer.pooled(relations).sigmoid().chunk(2, dim=2)
        for step in range(size - 1):
            counts = own.new_tensor([size - step, step]).expand(size - step, -1)
            sums = torch.cat([pooled[0][step:, step:].sum(1), pooled[1][step:, :step].sum(1), counts], dim=1)
            hidden = own[step:] + pointer.state(torch.cat([sums.log1p(), counts[:, 1:] == 0], dim=1))
            hidden = hidden + sum(after[back][step - 1 - back, step:] for back in range(min(step, 2)))
            total = total - pointer.head(hidden).log_softmax(0)[0]
    return total


def fitness_loss(model: Any, batch: Batch, gold: Tensor) -> Tensor:
    total, drawn = torch.zeros((), device=batch.device), disturbed(batch, gold, model.config.samples)
    each = zip(read_sets(model, batch), gold, drawn, agreement(batch, drawn, gold), strict=True)
    for (_, relations, precedes), true, orders, taus in each:
        size, steps = len(precedes), model.step(relations)
        total = total - 2 * over_pairs(functional.logsigmoid(precedes), true[:size]) / size
        orders, concordance = orders[:, :size], (precedes / 2).tanh() * 2 / (size * (size - 1))
        sequences = steps[torch.cat([orders[:, :1], orders[:, :-1]], dim=1), orders]
        predicted = torch.stack([over_pairs(concordance, order) for order in orders])
        predicted = predicted + model.correction(read(model.reader, list(sequences)))[:, 0]
        total = total + (predicted - taus).square().mean() * (size - 1)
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


LOSSES = {
    "cbow": cbow_loss,
    "cnn": cnn_loss,
    "context": context_loss,
    "dcm": dcm_loss,
    "first_next": first_next_loss,
    "fitness": fitness_loss,
    "lstm": lstm_loss,
    "pairwise": pairwise_loss,
    "recurrent": recurrent_loss,
    "recursive": recursive_loss,
    "transformer": transformer_loss,
}
