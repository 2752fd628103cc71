"""Machine operations that Numba has no words for. None of them checks its indices."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_BYTE, _INT, _LONG = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_PAIR = ir.VectorType(_LONG, 2)
_UNROLL = 4


def _data(context: Any, builder: Any, signature: Any, arguments: Any, position: int) -> Any:
    return context.make_array(signature.args[position])(context, builder, arguments[position]).data


def _pair(builder: Any, gradient: Any, hessian: Any) -> Any:
    pair = builder.insert_element(ir.Constant(_PAIR, None), gradient, _INT(0))
    return builder.insert_element(pair, hessian, _INT(1))


def _add_to(builder: Any, address: Any, pair: Any) -> None:
    builder.store(builder.add(builder.load(address, align=8), pair), address, align=8)


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading `array.flat[index]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        element = builder.gep(_data(context, builder, signature, arguments, 0), [arguments[1]])
        address = builder.bitcast(element, _BYTE.as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, every_level, data_cache = _INT(0), _INT(3), _INT(1)
        builder.call(function, [address, for_reading, every_level, data_cache])

    return types.void(array, types.int64), generate


@intrinsic
def claim(_: Any, counter: Any) -> Any:
    """Atomically add 1 to `counter[0]`, an int64, and return what it was."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _data(context, builder, signature, arguments, 0)
        return builder.atomic_rmw("add", address, _LONG(1), "monotonic")

    return types.int64(counter), generate


@intrinsic
def move(_: Any, target: Any, to: Any, source: Any, start: Any, count: Any) -> Any:
    """`target[to : to + count] = source[start : start + count]`; the two may overlap."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        ends = (
            builder.gep(_data(context, builder, signature, arguments, i), [arguments[i + 1]])
            for i in (0, 2)
        )
        cgutils.raw_memmove(builder, *ends, arguments[4], signature.args[0].dtype.bitwidth // 8)

    return types.void(target, types.int64, source, types.int64, types.int64), generate


@intrinsic
def add_pair(_: Any, cells: Any, cell: Any, gradient: Any, hessian: Any) -> Any:
    """`cells[cell] += (gradient, hessian)`, as one vector add. `cells` is int64, shaped (n, 2)."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cells = builder.bitcast(
            _data(context, builder, signature, arguments, 0), _PAIR.as_pointer()
        )
        _add_to(builder, builder.gep(cells, [arguments[1]]), _pair(builder, *arguments[2:]))

    return types.void(cells, types.int64, types.int64, types.int64), generate


@intrinsic
def add_row(
    _: Any, cells: Any, offsets: Any, bins: Any, start: Any, gradient: Any, hessian: Any
) -> Any:
    """For each f, `cells[offsets[f] + bins.flat[start + f]] += (gradient, hessian)`.

    Each is one vector add. `cells` is int64 and shaped (n, 2), and `offsets` is int64.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cells, offsets, bins = (_data(context, builder, signature, arguments, i) for i in range(3))
        cells = builder.bitcast(cells, _PAIR.as_pointer())
        row = builder.gep(bins, [arguments[3]])
        width = context.make_array(signature.args[1])(context, builder, arguments[1]).nitems
        pair = _pair(builder, *arguments[4:])

        def add(first: Any, count: int) -> None:
            # All addresses first: LLVM cannot know that the stores leave bins and offsets alone.
            addresses = []
            for step in range(count):
                feature = builder.add(first, _LONG(step))
                offset = builder.load(builder.gep(offsets, [feature]))
                bin_ = builder.zext(builder.load(builder.gep(row, [feature])), _LONG)
                addresses.append(builder.gep(cells, [builder.add(offset, bin_)]))
            for address in addresses:
                _add_to(builder, address, pair)

        whole = builder.and_(width, _LONG(-_UNROLL))
        with cgutils.for_range_slice(builder, _LONG(0), whole, _LONG(_UNROLL)) as (feature, _):
            add(feature, _UNROLL)
        with cgutils.for_range_slice(builder, whole, width, _LONG(1)) as (feature, _):
            add(feature, 1)

    return types.void(cells, offsets, bins, types.int64, types.int64, types.int64), generate
