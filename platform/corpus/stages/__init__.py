"""The stages of `prepare`, in the order in which pipeline.py runs them.

1. tokenized_input.py: every record as sentences and tokens. Its Ray tasks run blocks.py.
2. assembly.py: the splits (splits.py), the vocabulary (vocabulary.py), its vectors (word2vec.py), and token ids.
3. sentence_vectors.py and parses.py, if they are asked for.

They run on Ray Data (ray_data.py), on the `Cluster` (cluster.py) that the caller supplies. The second does so only for
a large corpus, whose word vectors are then trained on Ray as well (sharded_word2vec.py).
"""
