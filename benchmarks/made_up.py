"""Made-up abstracts in the shape of real ones, to time and check models on a machine that has no corpus."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from cohlab.models.base import Lexicon
from cohlab.platform.corpus.documents import PARSES_SCHEMA, TEXT_SCHEMA, TOKENS_SCHEMA, Documents

# Part-of-speech tags and dependency relations, which the words of the vocabulary get in turn.
GRAMMAR = [("NN", "nsubj"), ("NN", "dobj"), ("VBZ", "ccomp"), ("JJ", "amod"), ("IN", "prep"), ("DT", "det")]
TOPIC_WORDS = 12  # words that recur in the sentences of one document
TOPIC_SHARE = 0.2  # their share of its tokens
FIRST_WORD = 2  # the ids before it are <pad> and <unk>


def lexicon(words: int, dimensions: int) -> Lexicon:
    """Return a vocabulary of four-letter words, with random vectors."""
    spellings = [_spelling(token) for token in range(FIRST_WORD, words)]
    embeddings = np.random.default_rng(0).normal(0, 0.3, (words, dimensions)).astype(np.float32)
    embeddings[:FIRST_WORD] = 0
    return Lexicon(["<pad>", "<unk>", *spellings], embeddings)


def documents(count: int, lexicon: Lexicon, words: int = 26) -> Documents:
    """Return parsed documents of about 6 sentences, each of about this many `words`."""
    random = np.random.default_rng(1)
    vocabulary = lexicon.vocabulary
    tokens, texts, parses = [], [], []
    for topic in random.integers(FIRST_WORD, len(vocabulary), (count, TOPIC_WORDS)):
        size = 3 + random.negative_binomial(4, 0.55)
        tokens.append([_sentence(random, place, topic, words, len(vocabulary)) for place in range(size)])
    for document in tokens:
        texts.append([" ".join(vocabulary[token] for token in sentence) for sentence in document])
        parses.append([_parse(random, sentence, vocabulary) for sentence in document])
    text_columns = {
        "id": [str(number) for number in range(count)],
        "categories": [[]] * count,
        "sentences": texts,
        "permutations": [None] * count,
        "group": [None] * count,
        "judgement": [None] * count,
    }
    return Documents.of(
        pa.table(text_columns, TEXT_SCHEMA),
        pa.table({"tokens": tokens}, TOKENS_SCHEMA),
        parses=pa.table({"parses": parses}, PARSES_SCHEMA),
    )


def write_corpus(folder: Path, documents: Documents, lexicon: Lexicon) -> Path:
    """Write a prepared corpus in which every split holds all of these documents. Return the folder."""
    folder.mkdir()
    counts = dict.fromkeys(("train", "dev", "test"), len(documents))
    for split in counts:
        for kind, schema in (("text", TEXT_SCHEMA), ("tokens", TOKENS_SCHEMA), ("parses", PARSES_SCHEMA)):
            with pa.ipc.new_file(str(folder / f"{split}.{kind}.arrow"), schema) as writer:
                writer.write_table(documents.table.select(schema.names))
    np.save(folder / "embeddings.npy", lexicon.embeddings)
    (folder / "vocabulary.json").write_text(json.dumps(lexicon.vocabulary))
    featurizer = {"sentence_vectors": None, "parser": "made up"}
    manifest = {"format": 1, "name": "made up", "fingerprint": "made up", "featurizer": featurizer, "documents": counts}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


def _spelling(token: int) -> str:
    return "".join(chr(ord("a") + token // 26**place % 26) for place in range(4))


def _sentence(random: np.random.Generator, place: int, topic: Any, words: int, vocabulary_size: int) -> list[int]:
    """Draw token ids whose frequencies follow Zipf's law. The first one gives the sentence's place away."""
    length = int(np.clip(random.normal(words, 0.4 * words), 4, 64))
    general = 1 + ((vocabulary_size - 1) ** random.random(length)).astype(int)
    is_topical = random.random(length) < TOPIC_SHARE
    tokens = np.where(is_topical, random.choice(topic, length), general).tolist()
    tokens[0] = FIRST_WORD + place
    return tokens


def _parse(random: np.random.Generator, sentence: list[int], vocabulary: Any) -> list[dict[str, Any]]:
    """Draw a dependency tree in which each word's head is one of the six words before it."""
    heads = (np.arange(len(sentence)) - random.integers(1, 7, len(sentence))).clip(0).tolist()
    parse = []
    for token, head in zip(sentence, heads, strict=True):
        word = vocabulary[token]
        tag, relation = GRAMMAR[token % len(GRAMMAR)]
        parse.append({"rows": token, "words": word, "lemmas": word, "tags": tag, "relations": relation, "heads": head})
    return parse
