"""The hashes by which a checkpoint knows rows that lie in a cluster's partitions."""

import hashlib
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from gbdt_gpu.data.digests import sum_of_rows
from gbdt_gpu.data.distributed import Block
from gbdt_gpu.data.groups_and_times import as_column
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.data.table.inputs import as_input
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.files import digest

# These are hashed as they come, since each block would number or parse them in its own way.
_IDENTIFIERS = "qid", "groups", "time"


def _n_rows(block: Block) -> int:
    return len(block["y"])


def _facts_and_sum(block: Block, first_row: int) -> tuple[set[str], int]:
    """What holds for the whole table, such as its columns' names; and the sum for these rows."""
    if not _n_rows(block):
        return set(), 0
    features = as_input(block["X"])
    given = {name: values for name, values in block.items() if values is not None}
    numbers = {name: given[name] for name in given.keys() - {"X", *_IDENTIFIERS}}
    targets = Targets.read(features.n_rows, **numbers)
    facts = {f"{features.n_columns} columns", *given}
    facts |= {f"{at} is named {name}" for at, name in enumerate(features.names or ())}
    facts |= {f"{at} holds {kind}" for at, kind in features.times.items()}
    tables = [features]
    for name in filter(given.__contains__, _IDENTIFIERS):
        if isinstance(given[name], str):
            facts.add(f"{name} is {given[name]}")
        else:
            tables.append(as_column(given[name], name, features.n_rows))
    return facts, sum_of_rows(tables, targets, first_row)


def digest_of_rows(client: Any, blocks: Sequence[Any]) -> str:
    """The same for the same rows in the same order, whatever the blocks."""
    *first_rows, n_rows = accumulate(client.gather(client.map(_n_rows, blocks)), initial=0)
    facts, sums = zip(*client.gather(client.map(_facts_and_sum, blocks, first_rows)), strict=True)
    return digest([*sorted(set().union(*facts)), f"{n_rows} rows", str(sum(sums) % 2**64)])


def _digest_of_block(block: Block) -> str:
    if not _n_rows(block):
        return ""
    # The weights are hashed apart, since all of one block's may be zero.
    weights = np.asarray(() if block.get("weight") is None else block["weight"], "<f8")
    unweighted = RawData.read(**{**block, "weight": None})
    return unweighted.digest() + hashlib.sha256(weights.tobytes()).hexdigest()


def digest_of_blocks(client: Any, blocks: Sequence[Any]) -> str:
    """As checkpoints of version 1 have it. It depends on where the blocks are cut."""
    return digest(client.gather(client.map(_digest_of_block, blocks)))
