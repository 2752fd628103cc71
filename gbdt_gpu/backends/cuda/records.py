"""The NumPy type of each C++ type that a kernel's signature may name."""

import numpy as np

from gbdt_gpu.backends.records import CUT, FAMILY, NODE, ROUTE, SPLIT, STOP, STRAY

QUANTA = np.dtype([("gradient", "i4"), ("hessian", "i4")])
CELL = np.dtype([("gradient", "i8"), ("hessian", "i8")])
SPAN = np.dtype([("begin", "i8"), ("end", "i8")])


def structs(bin_type: np.dtype) -> dict[str, np.dtype]:
    return {
        "Route": ROUTE[bin_type],
        "Family": FAMILY,
        "Split": SPLIT,
        "Cut": CUT,
        "Node": NODE,
        "Stop": STOP,
        "Stray": STRAY,
        "Quanta": QUANTA,
        "Cell": CELL,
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
