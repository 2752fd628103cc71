"""The NumPy type of each C++ type that a kernel's signature may name."""

import numpy as np

from gbdt_gpu.backends.records import (
    CUT,
    DIVISION,
    GROWING_NODE,
    LINK,
    MAGNITUDES,
    NODE,
    ROUTE,
    SIBLING_PAIR,
    SPLIT,
    STATE,
    STORAGE,
    STRAY,
    VISIT,
)

QUANTA = np.dtype([("gradient", "i4"), ("hessian", "i4")])
BIN_SUMS = np.dtype([("gradient", "i8"), ("hessian", "i8")])
# See kernels/records.cuh.
STEP, STEP_FEATURE_BITS = np.dtype([("threshold", "f4"), ("link", "u4")]), 15
SPAN = np.dtype([("begin", "i8"), ("end", "i8")])

# The counters of a node table on the device, in this order: the current batch's sibling pairs;
# those, plus the pairs that count their rows; its DIVISIONs; the table's nodes; the first node of
# the newest depth; and the histogram slots in use.
BATCH_FIELDS = "n_searched", "n_built", "n_divisions", "n_nodes", "first_new_node", "n_used_slots"
BATCH = np.dtype([(name, "i4") for name in BATCH_FIELDS])
# An output's parameters in a round's integer units. Its sibling pair has no nodes or slots.
UNITS = np.dtype(
    [
        ("sibling_pair", SIBLING_PAIR),
        ("gamma", "f8"),
        ("gradient_exponent", "i4"),
        ("hessian_exponent", "i4"),
    ]
)


def structs(bin_type: np.dtype) -> dict[str, np.dtype]:
    return {
        "Route": ROUTE[bin_type],
        "SiblingPair": SIBLING_PAIR,
        "Magnitudes": MAGNITUDES,
        "Split": SPLIT,
        "State": STATE,
        "GrowingNode": GROWING_NODE,
        "Division": DIVISION,
        "Batch": BATCH,
        "Units": UNITS,
        "Storage": STORAGE,
        "Cut": CUT,
        "Node": NODE,
        "Step": STEP,
        "Visit": VISIT,
        "Link": LINK,
        "Stray": STRAY,
        "Quanta": QUANTA,
        "BinSums": BIN_SUMS,
        "Span": SPAN,
    }


SCALARS: dict[str, np.dtype] = {
    "bool": np.dtype(bool),
    "i8": np.dtype("i1"),
    "u8": np.dtype("u1"),
    "i16": np.dtype("i2"),
    "unsigned short": np.dtype("u2"),
    "i32": np.dtype("i4"),
    "u32": np.dtype("u4"),
    "i64": np.dtype("i8"),
    "u64": np.dtype("u8"),
    "Half": np.dtype("f2"),
    "float": np.dtype("f4"),
    "double": np.dtype("f8"),
}

C_NAMES = {dtype: name for name, dtype in SCALARS.items()}
