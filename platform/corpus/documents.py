"""A selection of tokenized documents, backed by Arrow tables that may be mapped from disk."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cohlab.platform.corpus.records import Record

JUDGEMENT = pa.struct({"rating": pa.float64(), "group": pa.string(), "pair": pa.string()})  # as `records.Judgement`
TEXT_SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "categories": pa.list_(pa.string()),
        "sentences": pa.list_(pa.string()),
        "permutations": pa.list_(pa.list_(pa.int16())),  # null unless the corpus has its own
        "group": pa.string(),  # the same for near copies and for one `group=` value; null if it stands alone
        "judgement": JUDGEMENT,  # null for a text that is in its true order
    }
)
TOKENS_SCHEMA = pa.schema({"tokens": pa.list_(pa.list_(pa.int32()))})  # no sentence is empty
PARSED_WORD = pa.struct(  # models/parts/parses.py explains the fields
    {
        "rows": pa.int32(),
        "words": pa.string(),
        "lemmas": pa.string(),
        "tags": pa.string(),
        "relations": pa.string(),
        "heads": pa.int16(),
    }
)
PARSES_SCHEMA = pa.schema({"parses": pa.list_(pa.list_(PARSED_WORD))})


def text_batch(records: Sequence[Record], sentences: Sequence[list[str]]) -> pa.RecordBatch:
    """Return the records, with these `sentences` as their text, in the columns of `TEXT_SCHEMA`."""
    columns = {
        "id": [record.id for record in records],
        "categories": [record.categories for record in records],
        "group": [record.group for record in records],
        "sentences": sentences,
        "permutations": [record.permutations for record in records],
        "judgement": [record.judgement and record.judgement._asdict() for record in records],
    }
    return pa.RecordBatch.from_pydict(columns, TEXT_SCHEMA)


def group_numbers(table: pa.Table) -> NDArray[np.int64]:
    """Number the groups of a table's rows from 0, as they first appear. A row without a `group` is one of its own."""
    first_rows = np.arange(len(table))  # for each row, the first row of its group
    grouped_rows = np.flatnonzero(table["group"].is_valid().to_numpy())
    group_of = table["group"].drop_null().combine_chunks().dictionary_encode().indices.to_numpy()
    _, firsts = np.unique(group_of, return_index=True)
    first_rows[grouped_rows] = grouped_rows[firsts][group_of]
    is_first = first_rows == np.arange(len(table))
    return (np.cumsum(is_first) - 1)[first_rows]


@dataclass(frozen=True)
class Documents:
    """Some rows of a table of documents. Indexing selects among them, and copies no text."""

    table: pa.Table  # the columns of the schemas, `parses` only if it was made; sentences are in their given order
    rows: NDArray[np.int64]  # the selected rows
    offsets: NDArray[np.int64]  # row i holds sentences offsets[i] to offsets[i + 1] of the table
    vectors: NDArray[np.floating] | None  # [sentences of the table, F]
    table_groups: NDArray[np.int64]  # the `group_numbers` of the table

    @classmethod
    def of(
        cls,
        text: pa.Table,
        tokens: pa.Table,
        vectors: NDArray[np.floating] | None = None,
        parses: pa.Table | None = None,
    ) -> "Documents":
        """Return all the documents of tables that have `TEXT_SCHEMA`, `TOKENS_SCHEMA` and `PARSES_SCHEMA`."""
        if parses is not None:
            text = text.append_column("parses", parses["parses"])
        sizes = pc.list_value_length(tokens["tokens"]).to_numpy()
        offsets = np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
        table = text.append_column("tokens", tokens["tokens"])
        return cls(table, np.arange(len(text)), offsets, vectors, group_numbers(text))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, selection: slice | NDArray[Any]) -> "Documents":
        return replace(self, rows=self.rows[selection])

    @property
    def sizes(self) -> NDArray[np.int64]:
        """The number of sentences in each document."""
        return self.offsets[self.rows + 1] - self.offsets[self.rows]

    @property
    def are_judged(self) -> bool:
        """Whether people have rated or compared these texts. If not, they are in their true order."""
        return len(self.table) > 0 and self.table["judgement"][0].is_valid

    @property
    def groups(self) -> NDArray[np.int64]:
        """A number for each document, which its near copies and the rest of its group share."""
        return self.table_groups[self.rows]

    @property
    def halves(self) -> NDArray[np.int64]:
        """0 or 1 for each document: a division of its split in two that parts no group."""
        return self.groups % 2

    def column(self, name: str) -> pa.Array:
        """Return a column's values for the selected documents."""
        # `take` would first join all the chunks, copying the whole mapped column.
        column = self.table[name]
        chunks = [chunk for row in self.rows.tolist() for chunk in column.slice(row, 1).chunks]
        return pa.chunked_array(chunks, column.type).combine_chunks()

    def sentence_rows(self) -> NDArray[np.int64]:
        """Return the row of `vectors` for each sentence of the selection."""
        sizes = self.sizes
        return np.repeat(self.offsets[self.rows] - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
