"""Machine operations that Numba has no words for. None of them checks its indices."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_BYTE, _INT, _LONG = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_PAIR, _QUANTA = ir.VectorType(_LONG, 2), ir.VectorType(_INT, 2)
# The most columns in a tile, and how many rows ahead its bins are fetched.
MAX_WIDTH = 64
_LOOKAHEAD = 24
_WORD_BINS = 4


def _data(context: Any, builder: Any, signature: Any, arguments: Any, position: int) -> Any:
    return context.make_array(signature.args[position])(context, builder, arguments[position]).data


def _pair(builder: Any, gradient: Any, hessian: Any) -> Any:
    pair = builder.insert_element(ir.Constant(_PAIR, None), gradient, _INT(0))
    return builder.insert_element(pair, hessian, _INT(1))


def _add_to(builder: Any, address: Any, pair: Any) -> None:
    builder.store(builder.add(builder.load(address, align=8), pair), address, align=8)


def _prefetch(builder: Any, element: Any) -> None:
    address = builder.bitcast(element, _BYTE.as_pointer())
    kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for_reading, every_level, data_cache = _INT(0), _INT(3), _INT(1)
    builder.call(function, [address, for_reading, every_level, data_cache])


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading `array.flat[index]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _prefetch(
            builder, builder.gep(_data(context, builder, signature, arguments, 0), [arguments[1]])
        )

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


def _add_run(builder: Any, columns: Any, end: Any, count: Any, size: int, pair: Any) -> None:
    """Add to the cells of the last `count` words of `size` bins before `end`.

    This jumps into a straight run of adds, at the point that leaves so many.
    """
    most = MAX_WIDTH // size if size > 1 else _WORD_BINS - 1
    bits = end.type.pointee.width
    word_type = ir.IntType(size * bits)
    words = builder.bitcast(end, word_type.as_pointer())
    steps = [builder.append_basic_block() for _ in range(most + 1)]
    entry = builder.switch(count, steps[0])
    for left in range(most, 0, -1):
        entry.add_case(_LONG(left), steps[left])
        builder.position_at_end(steps[left])
        word = builder.zext(builder.load(builder.gep(words, [_LONG(-left)]), align=1), _LONG)
        for index in range(size):  # little-endian
            bin_ = builder.and_(builder.lshr(word, _LONG(index * bits)), _LONG(2**bits - 1))
            cells = builder.load(builder.gep(columns, [_LONG(left * size - 1 - index)]))
            _add_to(builder, builder.gep(cells, [bin_]), pair)
        builder.branch(steps[left - 1])
    builder.position_at_end(steps[0])


def _add_row(builder: Any, columns: Any, row: Any, width: Any, pair: Any) -> None:
    """Loads are what limits this, so bins are read a word at a time, after the odd ones."""
    odd, n_words = builder.urem(width, _LONG(_WORD_BINS)), builder.udiv(width, _LONG(_WORD_BINS))
    first_columns = builder.gep(columns, [builder.sub(width, odd)])
    _add_run(builder, first_columns, builder.gep(row, [odd]), odd, 1, pair)
    _add_run(builder, columns, builder.gep(row, [width]), n_words, _WORD_BINS, pair)


@intrinsic
def add_rows(_: Any, cells: Any, offsets: Any, bins: Any, pairs: Any, rows: Any) -> Any:
    """For each of `rows` and each column c, `cells[offsets[c] + bins[row, c]] += pairs[row]`.

    `offsets` has at most MAX_WIDTH entries.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        arrays = [
            context.make_array(t)(context, builder, a)
            for t, a in zip(signature.args, arguments, strict=True)
        ]
        cells, offsets, bins, pairs, rows = (array.data for array in arrays)
        cells, pairs = (
            builder.bitcast(cells, _PAIR.as_pointer()),
            builder.bitcast(pairs, _QUANTA.as_pointer()),
        )
        width, stride = arrays[1].nitems, builder.extract_value(arrays[2].shape, 1)
        last_column, last_row = (builder.sub(a.nitems, _LONG(1)) for a in (arrays[1], arrays[4]))
        # Each column's first cell, from the last column down.
        columns = cgutils.alloca_once(builder, cells.type, MAX_WIDTH)
        with cgutils.for_range(builder, width) as loop:
            first = builder.gep(cells, [builder.load(builder.gep(offsets, [loop.index]))])
            builder.store(first, builder.gep(columns, [builder.sub(last_column, loop.index)]))

        def locate(index: Any) -> tuple[Any, Any]:
            row = builder.zext(builder.load(builder.gep(rows, [index])), _LONG)
            return builder.gep(bins, [builder.mul(row, stride)]), builder.gep(pairs, [row])

        with cgutils.for_range(builder, arrays[4].nitems) as loop:
            ahead = builder.add(loop.index, _LONG(_LOOKAHEAD))
            row, pair = locate(
                builder.select(builder.icmp_signed("<", ahead, last_row), ahead, last_row)
            )
            for address in (row, builder.gep(row, [last_column]), pair):
                _prefetch(builder, address)
            row, pair = locate(loop.index)
            pair = builder.sext(builder.load(pair, align=4), _PAIR)
            _add_row(builder, columns, row, width, pair)

    return types.void(cells, offsets, bins, pairs, rows), generate
