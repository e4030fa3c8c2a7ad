"""Read, split, tokenize, embed and store a corpus.

From input to corpus: pipeline.py runs the stages/, which take `Record`s (records.py) from reading/, divide them into
sentences and tokens with text/, clean them with leaks/, and embed them with vectors/. cache.py and shared_storage.py
keep the results.

From corpus to model: prepared_corpus.py opens a `Corpus`, whose splits are `Documents` (documents.py).
featurizer.py makes the same of new text.

Which texts are the same: pieces.py hashes a document, near_copies.py finds its versions within a corpus, and
document_hashes.py finds them among the documents that a model has seen.
"""

import cohlab.platform.store  # noqa: F401
