"""The first stage of `prepare` for judged texts. They are few and must be read as a whole, so it needs no Ray."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from cohlab.models.errors import UserError
from cohlab.platform.corpus.judgements import read_judged
from cohlab.platform.corpus.leaks import Removal
from cohlab.platform.corpus.pieces import NO_GROUP, Hashes, group_keys, text_keys
from cohlab.platform.corpus.reading import Source, read_part
from cohlab.platform.corpus.records import Record
from cohlab.platform.corpus.settings import SplitConfig
from cohlab.platform.corpus.stages.blocks import Skips, block_of
from cohlab.platform.corpus.stages.tokenized_input import write_blocks, write_index, write_report


def tokenize_judged(data: str, source: Source, config: SplitConfig, folder: Path) -> None:
    """Fill `folder` with what `TokenizedInput` reads, for the input `data` that was located as `source`."""
    from cohlab.platform.corpus.near_copies import copy_clusters, joined_by_groups  # SciPy is slow to import

    judged = read_judged(data, config, config.rating)
    records = judged.records
    if not records:
        raise UserError(f"{source.name} has no judged text. Skipped: {dict(judged.skipped)}.")
    skips = Skips(judged.skipped, {reason: [] for reason in judged.skipped})
    records_read = Counter({number: len(list(read_part(part, config))) for number, part in enumerate(source.parts)})
    block = block_of(records, [0] * len(records), (0, 0), records_read, skips)
    index = replace(block.index, hashes=_hashes(records, block.index.hashes))

    pairs = group_keys([record.judgement.pair if record.judgement else None for record in records])
    copies = joined_by_groups(copy_clusters(index.pieces), pairs)  # so that no split or fold parts a pair
    write_blocks([block], folder)
    write_index([index], [0], index.splits, copies, folder)
    write_report([index], source, Removal(), folder, judged.warnings)


def _hashes(records: list[Record], text_hashes: Hashes) -> Hashes:
    """Return the hashes that find duplicates and draw the splits.

    A text that is in two groups or pairs is no duplicate. A pair's hashes are neighbours, so `data.limit` takes both.
    """
    judgements = [record.judgement for record in records if record.judgement]
    if judgements[0].pair:
        is_worse = np.array([judgement.rating == 0 for judgement in judgements], np.uint64)
        return text_keys([str(judgement.pair) for judgement in judgements]) + is_worse
    groups = group_keys([judgement.group for judgement in judgements])
    return np.where(groups == NO_GROUP, text_hashes, text_hashes ^ groups)
