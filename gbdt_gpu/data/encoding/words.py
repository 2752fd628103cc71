"""Free text, such as remarks or titles. Each of its common words is a feature: that word's count.

Such a column is categorical too, but keeps only the values that are as common as a word must be.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from gbdt_gpu.backends.collective import Collective
from gbdt_gpu.backends.records import NONE
from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.backends.tables import AnyTable, pages
from gbdt_gpu.data.encoding.tokens import are_prose, tokens_of
from gbdt_gpu.data.table.categories import CategoryColumn, positions_among
from gbdt_gpu.data.table.inputs import InputTable
from gbdt_gpu.data.table.on_disk import SparseWriter
from gbdt_gpu.params import Params
from gbdt_gpu.params.columns import positions

WORD = "word"
# Stands among a column's words for the count of all of them. No text has it as a word.
LENGTH = "(length)"
# A rarer word, or whole value, could name a person. Of the others, the commonest are kept.
LEAST_ROWS, MOST_WORDS = 5, 10_000
# Text is free if so many of its values, and such a share of its rows, are prose that is that rare.
_LEAST_RARE_VALUES, _LEAST_RARE_SHARE = 20, 0.1
# Of its rare values this share must be prose, so that some remarks among addresses do not count.
_LEAST_PROSE_SHARE = 0.3
_JUDGED_VALUES, _TEXTS_AT_ONCE = 500, 1 << 15
# Features of more bytes than this go to a temporary file, a page at a time.
_BYTES_IN_MEMORY, _PAGE_BYTES = 1 << 28, 1 << 24

Vocabularies = Mapping[int, tuple[str, ...]]


def _is_free_text(column: CategoryColumn, collective: Collective) -> bool:
    column = column.shared(collective)
    counts = column.counts(collective)
    rare = np.flatnonzero(counts < LEAST_ROWS)
    rare_share = counts[rare].sum() / max(1, counts.sum())
    if not column.is_text or len(rare) < _LEAST_RARE_VALUES or rare_share < _LEAST_RARE_SHARE:
        return False
    judged = rare[:: -(-len(rare) // _JUDGED_VALUES)].tolist()
    prose_share = are_prose([column.categories[code] for code in judged]).sum() / len(judged)
    return bool(prose_share >= _LEAST_PROSE_SHARE and prose_share * rare_share >= _LEAST_RARE_SHARE)


def free_text_columns(inputs: InputTable, params: Params, collective: Collective) -> list[int]:
    """Those that `text_features` names; or without it, those that seem to be."""
    shape = inputs.n_columns, inputs.names
    if params.text_features is None:
        declared = positions("categorical_features", params.categorical_features or (), *shape)
        undeclared = sorted(inputs.coded.keys() - set(declared))
        return [at for at in undeclared if _is_free_text(inputs.coded[at], collective)]
    named = sorted(set(positions("text_features", params.text_features, *shape)))
    for position in named:
        column = inputs.categories_of(position)
        if collective.max(bool(column.categories) and not column.is_text):
            raise TypeError(f"text_features names {inputs.label(position)}, which holds no text")
    return named


def _parts(column: CategoryColumn) -> Iterator[slice]:
    n_texts = len(column.categories)
    return (slice(start, start + _TEXTS_AT_ONCE) for start in range(0, n_texts, _TEXTS_AT_ONCE))


def fit_vocabulary(column: CategoryColumn, collective: Collective) -> tuple[str, ...]:
    """Sorted. Each worker passes its own rows."""
    n_rows, of_worker = column.counts(), Counter[str]()
    for part in _parts(column):
        words, counts = tokens_of(column.categories[part])
        of_worker.update(dict(zip(words, (n_rows[part] @ (counts > 0)).tolist(), strict=True)))
    rows_by_word = sum(collective.gather(of_worker), Counter[str]())
    common = sorted((-count, word) for word, count in rows_by_word.items() if count >= LEAST_ROWS)
    return tuple(sorted([LENGTH, *(word for _, word in common[:MOST_WORDS])]))


def _counts_by_category(column: CategoryColumn, vocabulary: Sequence[str]) -> Any:
    """A sparse matrix, with one more row for missing values. Those count as empty texts."""
    from scipy.sparse import coo_array, csr_array, vstack  # slow to import

    blocks, is_length = [], np.array([[word == LENGTH for word in vocabulary]])
    for part in _parts(column):
        words, counts = tokens_of(column.categories[part])
        numbers = positions_among(words, among=vocabulary)
        known = np.flatnonzero(numbers != NONE)
        shape = len(words), len(vocabulary)
        choosing = coo_array((np.ones(len(known)), (known, numbers[known])), shape)
        lengths = csr_array(counts.sum(axis=1)[:, None]) @ csr_array(is_length * 1.0)
        blocks.append(counts @ choosing + lengths)
    return vstack([*blocks, csr_array(is_length.shape)], "csr")


def with_words(table: AnyTable, inputs: InputTable, vocabularies: Vocabularies) -> AnyTable:
    """The `table` of all other features, and then the words, as one sparse table."""
    if not any(vocabularies.values()):
        return table
    from scipy.sparse import csr_array, hstack, vstack

    columns = [(inputs.categories_of(at), words) for at, words in vocabularies.items() if words]
    texts = [(column.codes, _counts_by_category(column, words)) for column, words in columns]

    def page(rows: slice) -> Any:
        if isinstance(table, SparseTable):
            starts, features, values = table.sparse_page(rows)
            others = csr_array((values, features, starts), (len(starts) - 1, table.shape[1]))
        else:
            others = csr_array(table.read(rows))
        counts = [by_category[codes[rows]] for codes, by_category in texts]
        return hstack([others, *counts], "csr", np.float64)

    n_rows, dtype = table.shape[0], np.dtype(np.float64)
    runs = pages(table, _PAGE_BYTES) if n_rows else [slice(0, 0)]
    if 12 * (n_rows * table.shape[1] + sum(counts.nnz for _, counts in texts)) <= _BYTES_IN_MEMORY:
        return SparseTable(vstack(list(map(page, runs)), "csr"), dtype)
    writer = SparseWriter()
    for rows in runs:
        writer.add(SparseTable(page(rows), dtype))
    return writer.result().table
