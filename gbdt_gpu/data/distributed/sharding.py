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
    return Targets.read(
        n_rows,
        block["y"],
        weight=block.get("weight"),
        base_margin=block.get("base_margin"),
        event=block.get("event"),
    )


def _joined_targets(parts: list[Targets], ids: list[Any], shard: Shard) -> Targets:
    """`ids` has each part's qid, or None. A worker without parts takes the others' shapes."""

    def form(part: Targets, qid: Any) -> tuple[Any, ...]:
        arrays = part.labels, part.weights, part.offsets
        shapes = tuple(None if array is None else array.shape[:-1] for array in arrays)
        return shapes, part.censored, qid is not None

    forms = set().union(*shard.collective.gather(set(map(form, parts, ids))))
    if len(forms) > 1:
        raise ValueError("the partitions differ in their columns of labels, weights or offsets")
    shapes, censored, has_queries = forms.pop()
    labels, weights, offsets = (
        None
        if shape is None
        else np.concatenate([np.empty((*shape, 0)), *(getattr(part, name) for part in parts)], -1)
        for name, shape in zip(("labels", "weights", "offsets"), shapes, strict=True)
    )
    assert labels is not None
    queries = None
    if has_queries:
        all_ids = np.concatenate(list(map(np.ravel, ids))) if ids else ()
        queries = as_groups(all_ids, "qid", labels.shape[1], shard.collective)
    return Targets(labels, weights, offsets, queries, censored, shard)


def share_of(blocks: Mapping[int, Block], n_blocks: int, collective: Collective) -> RawData:
    """Every worker calls this with its own blocks, by their numbers. It may have none."""
    inputs, targets = {}, []
    for index, block in sorted(blocks.items()):
        with naming(f"partition {index}"):
            features = as_input(block["X"])
            if n_rows := features.n_rows:
                inputs[index] = features
                targets.append(_targets(block, n_rows))
            elif len(block["y"]):
                raise ValueError(f"X has 0 rows, but y has {len(block['y'])}")
    shard = Shard.agree(collective, list(inputs), list(map(len, targets)), n_blocks)
    check_n_rows(shard.total)
    joined = _joined_targets(targets, [blocks[index].get("qid") for index in inputs], shard)
    return RawData.of(shared_input(inputs, collective), joined)


def digest_of_block(block: Block) -> str:
    if not len(block["y"]):
        return ""
    # The weights are hashed apart, since all of one block's may be zero.
    weights = np.asarray(() if block.get("weight") is None else block["weight"], "<f8")
    unweighted = RawData.read(**{**block, "weight": None})
    return unweighted.digest() + hashlib.sha256(weights.tobytes()).hexdigest()
