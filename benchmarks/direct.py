"""Direct versions of the models' losses, as one would first write them from the papers.

Each uses the weights of the cohlab model that it is given, so the two must give the same loss. The tests check that,
and the speed benchmarks time one against the other. `gold` holds each document's true order.

In shapes, S is sentences, T tokens, F features, and n the sentences of one document.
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
    """Return the token ids of each sentence."""
    return list(batch.tokens.split(batch.lengths.tolist()))


def word_vectors(encoder: Any, batch: Batch) -> list[Tensor]:
    """Return the word vectors of each sentence. They are looked up all at once, as a careful loop would."""
    return list(encoder.words(batch.tokens).split(batch.lengths.tolist()))


def balanced_loss(logits: Tensor, labels: Tensor, negatives: int) -> Tensor:
    """Return the summed cross-entropy, in which this many `negatives` weigh as much as one positive."""
    weights = torch.where(labels == 1, 1.0, torch.ones_like(labels) / negatives)
    return functional.binary_cross_entropy_with_logits(logits, labels, weights, reduction="sum")


def position_loss(predicted: Tensor, batch: Batch, gold: Tensor) -> Tensor:
    """Return the summed squared error of each sentence's predicted position."""
    return (predicted - true_positions(batch, gold)).square().sum()


def convolve(encoder: Any, sentences: list[Tensor], bank: slice = slice(None), pad_to: int = 0) -> Tensor:
    """Encode sentences as [S, F] with `conv1d`, padding them to the longest, or to `pad_to` tokens."""
    tokens = pad_sequence(sentences, batch_first=True)  # [S, T]
    least_length = max(pad_to, encoder.width - 2 * encoder.margin)
    tokens = functional.pad(tokens, (0, max(0, least_length - tokens.shape[1])))
    weight = encoder.bank.weight[bank].view(-1, encoder.width, encoder.words.size).mT
    words = functional.embedding(tokens, encoder.words.weight, padding_idx=0).mT
    maps = encoder.activation(functional.conv1d(words, weight, encoder.bank.bias[bank], padding=encoder.margin))
    windows = [max(1, len(sentence) + 2 * encoder.margin - encoder.width + 1) for sentence in sentences]
    is_padding = torch.arange(maps.shape[2], device=maps.device) >= tokens.new_tensor(windows)[:, None, None]
    return maps.masked_fill(is_padding, -torch.inf).max(dim=2).values


def dcm_logits(model: Any, cliques: list[list[Tensor]]) -> Tensor:
    """Score cliques by equations 2 to 6 of the DCM paper. Each clique encodes its sentences anew."""
    filters = model.config.filters
    vectors = []
    for place in range(model.config.clique_size):
        first_filter = filters * (place % model.banks)
        sentences = [clique[place] for clique in cliques]
        vectors.append(convolve(model.encoder, sentences, slice(first_filter, first_filter + filters)))
    similarities = []
    if model.config.similarity:
        for place in range(len(vectors) - 1):
            similarities.append(((vectors[place] @ model.bilinear[place]) * vectors[place + 1]).sum(1, keepdim=True))
    return model.output(model.hidden(torch.cat([*vectors, *similarities], dim=1)).tanh())[:, 0]


def dcm_cliques(model: Any, batch: Batch, gold: Tensor) -> tuple[list[list[Tensor]], Tensor]:
    """Return the training cliques and their labels. No document may be shorter than a clique."""
    sentences = sentences_of(batch)
    width = model.config.clique_size
    all_shuffles = batch.shuffles(0, model.config.negatives).tolist()
    documents = zip(batch.starts.tolist(), batch.sizes.tolist(), gold.tolist(), all_shuffles, strict=True)
    cliques, labels = [], []
    for start, size, true_order, shuffles in documents:
        places = range(size - width + 1)
        positives = [true_order[place : place + width] for place in places]
        shuffled = [order[place : place + width] for order in shuffles for place in places]
        negatives = [window for window in shuffled if window not in positives]
        for window in positives + negatives:
            cliques.append([sentences[start + index] for index in window])
        labels += [1.0] * len(positives) + [0.0] * len(negatives)
    return cliques, torch.tensor(labels, device=batch.device)


def dcm_loss(model: Any, batch: Batch, gold: Tensor) -> Tensor:
    """Return the loss of `dcm`, clique by clique."""
    cliques, labels = dcm_cliques(model, batch, gold)
    return balanced_loss(dcm_logits(model, cliques), labels, model.config.negatives)


def cnn_loss(model: Any, batch: Batch, gold: Tensor) -> Tensor:
    """Return the loss of `cnn`, with every sentence padded to 64 tokens."""
    return position_loss(model.network(convolve(model.encoder, sentences_of(batch), pad_to=64)), batch, gold)


def run_lstms(reader: Any, sequences: list[Tensor]) -> Tensor:
    """Summarize each sequence with the LSTMs of a `SequenceEncoder`, in one padded batch."""
    summaries = []
    for is_backward, lstm in enumerate(reader.directions):
        inputs = [sequence.flip(0) for sequence in sequences] if is_backward else sequences
        states = lstm(pad_sequence(inputs))[0]  # [steps, sequences, F]
        last = torch.tensor([len(sequence) - 1 for sequence in sequences], device=states.device)
        if reader.pooling == "last":
            summaries.append(states[last, torch.arange(len(last), device=last.device)])
        else:
            is_padding = torch.arange(len(states), device=last.device)[:, None] > last
            summaries.append(states.masked_fill(is_padding[..., None], -torch.inf).max(dim=0).values)
    return torch.cat(summaries, dim=1)


def cbow_loss(model: Any, batch: Batch, gold: Tensor) -> Tensor:
    """Return the loss of `cbow`, from padded sentences."""
    tokens = pad_sequence(sentences_of(batch), batch_first=True)
    return position_loss(model.network(model.encoder.words(tokens).sum(1) / batch.lengths[:, None]), batch, gold)


def lstm_loss(model: Any, batch: Batch, gold: Tensor) -> Tensor:
    """Return the loss of `lstm`, from padded sentences."""
    sentences = run_lstms(model.encoder.reader, word_vectors(model.encoder, batch))
    return position_loss(model.network(sentences), batch, gold)


def encoded_documents(model: Any, batch: Batch) -> list[Tensor]:
    """Return the sentence vectors [n, F] of each document, encoding one document at a time."""
    words = word_vectors(model.encoder, batch)
    spans = zip(batch.starts.tolist(), batch.sizes.tolist(), strict=True)
    return [run_lstms(model.encoder.reader, words[start : start + size]) for start, size in spans]


def context_loss(model: Any, batch: Batch, gold: Tensor) -> Tensor:
    """Return the loss of `context`, reading the paragraph once for each of its sentences."""
    predicted = []
    for sentences in encoded_documents(model, batch):
        for sentence in sentences:
            paragraph = run_lstms(model.reader, [torch.cat([sentence[None], sentences])])[0]
            size = sentence.new_full((1,), len(sentences) / 10)
            predicted.append(model.network(torch.cat([sentence, paragraph, size])[None]))
    return position_loss(torch.cat(predicted), batch, gold)


def first_next_loss(model: Any, batch: Batch, gold: Tensor) -> Tensor:
    """Return the loss of `first_next`, one step of one document at a time."""
    total = torch.zeros((), device=batch.device)
    roles = [model.roles[name].weight for name in ("candidate", "previous", "second_previous")]
    weight = torch.cat([*roles, model.offsets.weight, model.context.weight], dim=1)
    for sentences, order in zip(encoded_documents(model, batch), gold.tolist(), strict=True):
        size = len(sentences)
        no_sentence = sentences.new_zeros(sentences.shape[1])
        for step in range(size - 1):
            unplaced = sorted(order[step:size])
            previous = [sentences[order[step - back]] if step >= back else no_sentence for back in (1, 2)]
            offsets = sentences.new_tensor([step / 10, step / (size - 1)])
            shared = torch.cat([*previous, offsets, run_lstms(model.reader, [sentences[unplaced]])[0]])
            features = torch.cat([sentences[unplaced], shared.expand(len(unplaced), -1)], dim=1)
            logits = model.head(functional.linear(features, weight, model.offsets.bias))
            labels = sentences.new_tensor([float(candidate == order[step]) for candidate in unplaced])
            total = total + balanced_loss(logits, labels, len(unplaced) - 1)
    return total


def pairwise_loss(model: Any, batch: Batch, gold: Tensor) -> Tensor:
    """Return the loss of `pairwise`, concatenating the two vectors of every pair."""
    total = torch.zeros((), device=batch.device)
    weight = torch.cat([model.first.weight, model.second.weight], dim=1)
    for sentences, order in zip(encoded_documents(model, batch), gold, strict=True):
        earlier, later = sentences[order[torch.triu_indices(len(sentences), len(sentences), 1, device=gold.device)]]
        pairs = torch.cat([torch.cat([earlier, later], dim=1), torch.cat([later, earlier], dim=1)])
        in_order, swapped = model.head(functional.linear(pairs, weight, model.first.bias)).chunk(2)
        total = total - functional.logsigmoid(in_order).sum() - functional.logsigmoid(-swapped).sum()
    return total


def window_loss(model: Any, batch: Batch, gold: Tensor, vectors: list[Tensor]) -> Tensor:
    """Return the loss of Li and Hovy's window network, given the vector of each sentence."""
    network = model.cliques
    documents = torch.stack(vectors).split(batch.sizes.tolist())
    examples = network.examples(batch.host, gold.cpu())
    total = torch.zeros((), device=batch.device)
    for sentences, all_cliques, is_positive, is_negative in zip(documents, *examples, strict=True):
        is_used = is_positive | is_negative
        cliques = all_cliques[is_used].to(batch.device)
        labels = is_positive[is_used].float().to(batch.device)
        padded = functional.pad(sentences, (0, 0, 0, len(batch.places) - len(sentences)))
        # Each place of a clique has learned vectors that stand for what lies beyond the document's ends.
        places = [torch.cat([padded, ends])[cliques[:, place]] for place, ends in enumerate(network.marks)]
        logits = network.output(network.hidden(torch.cat(places, dim=1)).tanh())[:, 0]
        total = total + balanced_loss(logits, labels, model.config.negatives)
    return total


def recurrent_loss(model: Any, batch: Batch, gold: Tensor) -> Tensor:
    """Return the loss of `recurrent`, encoding one sentence at a time."""
    encoder = model.cliques.encoder
    return window_loss(model, batch, gold, [encoder.cell(words)[1][0] for words in word_vectors(encoder, batch)])


def recursive_loss(model: Any, batch: Batch, gold: Tensor) -> Tensor:
    """Return the loss of `recursive`, composing one node of one parse tree at a time."""
    encoder, parses = model.cliques.encoder, batch.parses
    assert parses is not None
    words = encoder.words(torch.tensor(parses.rows, dtype=torch.int64, device=batch.device)).unbind()
    roots = []
    for span in parses.spans():
        nodes = list(words[span])
        for left, right, _ in binarised(tuple(parses.heads[span].tolist())):
            nodes.append(encoder.compose(torch.cat([nodes[left], nodes[right]])).tanh())
        roots.append(nodes[-1])
    return window_loss(model, batch, gold, roots)


def encoded_sets(model: Any, batch: Batch) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Yield each document's sentences [n, F], relations [n, n, F], and logits that i precedes j [n, n].

    The links between words come from the model's code, for the whole batch at once.
    """
    sizes, heads = batch.sizes.tolist(), model.config.heads
    all_links = model.links(batch, Pairs.of(batch)).split([size * size for size in sizes])
    documents = zip(encoded_documents(model, batch), batch.lengths.split(sizes), all_links, strict=True)
    for vectors, lengths, flat_links in documents:
        size = len(vectors)
        links = flat_links.view(size, size, -1)
        counts = torch.stack([torch.full_like(lengths, size), lengths], dim=1)
        sentences = model.enter(torch.cat([vectors, counts.log() - 2], dim=1))
        for layer in model.attention:
            query, key, value = layer.project(sentences).view(size, 3, heads, -1).unbind(1)
            bias, link_values = layer.from_links(links).split([heads, sentences.shape[1]], dim=2)
            weights = (torch.einsum("ihd,jhd->ijh", query, key) / key.shape[2] ** 0.5 + bias).softmax(1)
            attended = torch.einsum("ijh,ijhd->ihd", weights, value + link_values.unflatten(2, (heads, -1)))
            sentences = sentences + layer.mix(attended.flatten(1))
            sentences = sentences + layer.feed(sentences)
        sentences = model.norm(sentences)
        first, first_factor, second, second_factor = model.ends(sentences).chunk(4, dim=1)
        pairs = first[:, None] + second + first_factor[:, None] * second_factor
        relations = model.relate(pairs + model.join_links(links))
        precedence = model.precedence(relations)[..., 0]
        yield sentences, relations, precedence - precedence.T


def sum_over_pairs(terms: Tensor, order: Tensor) -> Tensor:
    """Return the sum of `terms[i, j]` over all pairs in which `order` puts i before j."""
    return terms[order][:, order].triu(1).sum()


def transformer_loss(model: Any, batch: Batch, gold: Tensor) -> Tensor:
    """Return the loss of `transformer`, one step of one document at a time."""
    pointer = model.pointer
    total = torch.zeros((), device=batch.device)
    for (sentences, relations, precedes), padded_order in zip(encoded_sets(model, batch), gold, strict=True):
        size = len(sentences)
        order = padded_order[:size]
        total = total - 4 * sum_over_pairs(functional.logsigmoid(precedes), order) / size
        # From here on the sentences are in their true order, so the right choice is always the first that is left.
        candidates = pointer.own(sentences[order])
        relations = relations[order][:, order]
        after = pointer.after(relations).chunk(2, dim=2)
        to_unplaced, to_placed = pointer.pooled(relations).sigmoid().chunk(2, dim=2)
        for step in range(size - 1):
            counts = candidates.new_tensor([size - step, step]).expand(size - step, -1)
            sums = torch.cat([to_unplaced[step:, step:].sum(1), to_placed[step:, :step].sum(1), counts], dim=1)
            is_first_step = counts[:, 1:] == 0
            hidden = candidates[step:] + pointer.state(torch.cat([sums.log1p(), is_first_step], dim=1))
            hidden = hidden + sum(after[back][step - 1 - back, step:] for back in range(min(step, 2)))
            total = total - pointer.head(hidden).log_softmax(0)[0]
    return total


def fitness_loss(model: Any, batch: Batch, gold: Tensor) -> Tensor:
    """Return the loss of `fitness`, one document at a time."""
    samples = disturbed(batch, gold, model.config.samples)
    documents = zip(encoded_sets(model, batch), gold, samples, agreement(batch, samples, gold), strict=True)
    total = torch.zeros((), device=batch.device)
    for (_, relations, precedes), true_order, padded_orders, taus in documents:
        size = len(precedes)
        total = total - 2 * sum_over_pairs(functional.logsigmoid(precedes), true_order[:size]) / size
        orders = padded_orders[:, :size]
        concordance = (precedes / 2).tanh() * 2 / (size * (size - 1))
        previous = torch.cat([orders[:, :1], orders[:, :-1]], dim=1)
        sequences = model.step(relations)[previous, orders]
        predicted = torch.stack([sum_over_pairs(concordance, order) for order in orders])
        predicted = predicted + model.correction(run_lstms(model.reader, list(sequences)))[:, 0]
        total = total + (predicted - taus).square().mean() * (size - 1)
    return total


def python_beam(scores: list[list[float]], width: int) -> list[int]:
    """Return the order that beam search finds. An order's score sums `scores[i][j]` wherever i precedes j."""
    beams: list[tuple[float, list[int]]] = [(0.0, [])]
    for _ in scores:
        extended = []
        for total, prefix in beams:
            unplaced = [sentence for sentence in range(len(scores)) if sentence not in prefix]
            for sentence in unplaced:
                extended.append((total + sum(scores[sentence][later] for later in unplaced), [*prefix, sentence]))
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
