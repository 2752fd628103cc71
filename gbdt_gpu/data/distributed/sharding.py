"""One worker's share of a `Dataset`."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from gbdt_gpu.backends.collective import Collective
from gbdt_gpu.data.distributed.shared_input import shared_input
from gbdt_gpu.data.raw_data import RawData, check_n_rows
from gbdt_gpu.data.table.inputs import as_input
from gbdt_gpu.data.targets.identifiers import as_groups
from gbdt_gpu.data.targets.shards import Shard
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.errors import naming

# Some rows, as the arguments of `Dataset`, less `group`.
Block = Mapping[str, Any]


def _targets(block: Block, n_rows: int) -> Targets:
    if (qid := block.get("qid")) is not None:
        as_groups(qid, "qid", n_rows)  # for its checks
    given = block["y"], block.get("weight"), block.get("base_margin")
    return Targets.read(n_rows, *given, None, block.get("event"))


def _joined_targets(parts: list[Targets], ids: list[Any], shard: Shard) -> Targets:
    def form(own: Targets) -> tuple[Any, ...]:
        arrays = own.labels, own.weights, own.offsets
        return tuple(a if a is None else a.shape[:-1] for a in arrays), own.censored

    forms = set().union(
        *shard.collective.gather(
            {(*form(t), q is not None) for t, q in zip(parts, ids, strict=True)}
        )
    )
    if len(forms) > 1:
        raise ValueError("the partitions differ in their columns of labels, weights or offsets")
    ((shapes, censored, has_queries),) = forms
    labels, weights, offsets = (
        None
        if shape is None
        else np.concatenate([np.empty((*shape, 0)), *(getattr(each, name) for each in parts)], -1)
        for name, shape in zip(("labels", "weights", "offsets"), shapes, strict=True)
    )
    assert labels is not None
    queries = None
    if has_queries:
        every = np.concatenate([np.ravel(each) for each in ids]) if ids else ()
        queries = as_groups(every, "qid", labels.shape[1], shard.collective)
    return Targets(labels, weights, offsets, queries, censored, shard)


def share_of(blocks: Mapping[int, Block], n_blocks: int, collective: Collective) -> RawData:
    """Every worker calls this with its own blocks, by their numbers. It may have none."""
    inputs, targets = {}, []
    for index, block in sorted(blocks.items()):
        with naming(f"partition {index}"):
            given = as_input(block["X"])
            if n_rows := given.table.shape[0]:
                inputs[index] = given
                targets.append(_targets(block, n_rows))
            elif len(block["y"]):
                raise ValueError(f"X has 0 rows, but y has {len(block['y'])}")
    shard = Shard.agree(collective, list(inputs), list(map(len, targets)), n_blocks)
    check_n_rows(shard.total)
    own = _joined_targets(targets, [blocks[index].get("qid") for index in inputs], shard)
    return RawData.of(shared_input(inputs, collective), own)


def digest_of_block(block: Block) -> str:
    if not len(block["y"]):
        return ""
    return RawData.read(**{**block, "weight": None}).digest() + _weights(block)


def _weights(block: Block) -> str:
    """Apart, since all of one block's may be zero."""
    weights = np.asarray(() if block.get("weight") is None else block["weight"], "<f8")
    return hashlib.sha256(weights.tobytes()).hexdigest()
