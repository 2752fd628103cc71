"""Machine operations that Numba cannot express. None of them checks its indices."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_BYTE, _INT, _LONG = ir.IntType(8), ir.IntType(32), ir.IntType(64)
# A gradient and a hessian: as a histogram sums them, and as a row stores them.
_PAIR, _ROW_PAIR = ir.VectorType(_LONG, 2), ir.VectorType(_INT, 2)
_EIGHT = ir.VectorType(_INT, 8)
# The most columns in a tile.
MAX_WIDTH = 64
# How many rows ahead a tile's bins are fetched. Half as many do for a wide tile, whose rows take
# longer, and whose histogram would push rows that came too early out of the first-level cache.
_LOOKAHEAD, _WIDE_COLUMNS = 48, 16
_WORD_BINS = 4


def _arrays(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Those of an intrinsic's arguments that are arrays, as structures with `data` and `shape`."""
    return [
        context.make_array(kind)(context, builder, argument)
        for kind, argument in zip(signature.args, arguments, strict=True)
        if isinstance(kind, types.Array)
    ]


def _add_to(builder: Any, address: Any, pair: Any) -> None:
    builder.store(builder.add(builder.load(address, align=8), pair), address, align=8)


def _prefetch(builder: Any, element: Any) -> None:
    address = builder.bitcast(element, _BYTE.as_pointer())
    kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for_reading, highest_locality, data_cache = _INT(0), _INT(3), _INT(1)
    builder.call(function, [address, for_reading, highest_locality, data_cache])


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading `array.flat[index]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = context.make_array(array)(context, builder, arguments[0]).data
        _prefetch(builder, builder.gep(address, [arguments[1]]))

    return types.void(array, types.int64), generate


@intrinsic
def next_task(_: Any, counter: Any) -> Any:
    """Atomically add 1 to `counter[0]`, an int64, and return what it was."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = context.make_array(counter)(context, builder, arguments[0]).data
        return builder.atomic_rmw("add", address, _LONG(1), "monotonic")

    return types.int64(counter), generate


@intrinsic
def call_at(_: Any, address: Any, arguments: Any) -> Any:
    """Call what `compiling.address_of` gave, with a tuple of the types that it was compiled for.

    An ordinary call would have LLVM compile the callee again, as a part of its caller.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        convention, kinds = context.call_conv, list(arguments)
        pointer = convention.get_function_type(types.none, kinds).as_pointer()
        callee, unpacked = (
            builder.inttoptr(values[0], pointer),
            cgutils.unpack_tuple(builder, values[1]),
        )
        callee.args = [ir.Constant(kind, None) for kind in pointer.pointee.args]
        status, _ = convention.call_function(builder, callee, types.none, kinds, unpacked)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)

    return types.void(types.int64, arguments), generate


@intrinsic
def move(_: Any, target: Any, to: Any, source: Any, start: Any, count: Any) -> Any:
    """`target[to : to + count] = source[start : start + count]`; the two may overlap."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target_array, source_array = _arrays(context, builder, signature, arguments)
        written = builder.gep(target_array.data, [arguments[1]])
        read = builder.gep(source_array.data, [arguments[3]])
        cgutils.raw_memmove(builder, written, read, arguments[4], target.dtype.bitwidth // 8)

    return types.void(target, types.int64, source, types.int64, types.int64), generate


@intrinsic
def move_eight(_: Any, target: Any, to: Any, source: Any, start: Any, order: Any) -> Any:
    """`target[to : to + 8] = source[start + order]` for uint32, which AVX2 does in one shuffle."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        written, read, positions = (
            builder.bitcast(builder.gep(array.data, [index]), _EIGHT.as_pointer())
            for array, index in zip(
                _arrays(context, builder, signature, arguments),
                (arguments[1], arguments[3], _LONG(0)),
                strict=True,
            )
        )
        values, positions = builder.load(read, align=4), builder.load(positions, align=4)
        if "+avx2" in context.codegen().magic_tuple()[2].split(","):
            kind = ir.FunctionType(_EIGHT, [_EIGHT, _EIGHT])
            shuffle = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx2.permd")
            moved = builder.call(shuffle, [values, positions])
        else:
            moved = _EIGHT(None)
            for lane in map(_INT, range(8)):
                value = builder.extract_element(values, builder.extract_element(positions, lane))
                moved = builder.insert_element(moved, value, lane)
        builder.store(moved, written, align=4)

    return types.void(target, types.int64, source, types.int64, order), generate


@intrinsic
def add_pair(_: Any, histogram: Any, bin_: Any, gradient: Any, hessian: Any) -> Any:
    """`histogram[bin_] += (gradient, hessian)` as one vector add, in int64 shaped (bins, 2)."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = context.make_array(histogram)(context, builder, arguments[0]).data
        sums = builder.gep(builder.bitcast(address, _PAIR.as_pointer()), [arguments[1]])
        pair = builder.insert_element(ir.Constant(_PAIR, None), arguments[2], _INT(0))
        _add_to(builder, sums, builder.insert_element(pair, arguments[3], _INT(1)))

    return types.void(histogram, types.int64, types.int64, types.int64), generate


def _add_run(builder: Any, columns: Any, end: Any, count: Any, size: int, pair: Any) -> None:
    """Add `pair` to the bins that the last `count` words before `end` name, `size` to a word.

    A loop would spend as long on counting as on adding. So the adds are unrolled for the widest
    tile, and a switch jumps to the point that leaves `count` words.
    """
    most = MAX_WIDTH // size if size > 1 else _WORD_BINS - 1
    bits = end.type.pointee.width
    word_type = ir.IntType(size * bits)
    words = builder.bitcast(end, word_type.as_pointer())
    steps = [builder.append_basic_block() for _ in range(most + 1)]
    switch = builder.switch(count, steps[0])
    for left in range(most, 0, -1):
        switch.add_case(_LONG(left), steps[left])
        builder.position_at_end(steps[left])
        word = builder.zext(builder.load(builder.gep(words, [_LONG(-left)]), align=1), _LONG)
        for index in range(size):  # little-endian
            bin_ = builder.and_(builder.lshr(word, _LONG(index * bits)), _LONG(2**bits - 1))
            histogram = builder.load(builder.gep(columns, [_LONG(left * size - 1 - index)]))
            _add_to(builder, builder.gep(histogram, [bin_]), pair)
        builder.branch(steps[left - 1])
    builder.position_at_end(steps[0])


def _add_row(builder: Any, columns: Any, row: Any, width: Any, pair: Any) -> None:
    """Add `pair` to a row's bins. Loads limit this, so all but the odd few are read by the word."""
    odd, n_words = builder.urem(width, _LONG(_WORD_BINS)), builder.udiv(width, _LONG(_WORD_BINS))
    first_columns = builder.gep(columns, [builder.sub(width, odd)])
    _add_run(builder, first_columns, builder.gep(row, [odd]), odd, 1, pair)
    _add_run(builder, columns, builder.gep(row, [width]), n_words, _WORD_BINS, pair)


def _as_word(builder: Any, pair: Any) -> Any:
    """A row's gradient in the high half, and its hessian in the low one."""
    stored = builder.bitcast(pair, _LONG)
    return builder.or_(builder.shl(stored, _LONG(32)), builder.lshr(stored, _LONG(32)))


@intrinsic
def add_rows(_: Any, histogram: Any, offsets: Any, bins: Any, pairs: Any, rows: Any) -> Any:
    """For `rows` and each column c, `histogram[offsets[c] + bins[row, c]] += pairs[row]`.

    This is the innermost loop of training. A node's rows are scattered, so each is prefetched some
    rows ahead. There are at most MAX_WIDTH `offsets`. A `histogram` of one dimension holds words,
    as in histograms/packed.py.
    """
    in_words = histogram.ndim == 1

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        histogram, offsets, bins, pairs, rows = _arrays(context, builder, signature, arguments)
        sums = builder.bitcast(histogram.data, (_LONG if in_words else _PAIR).as_pointer())
        row_pairs = builder.bitcast(pairs.data, _ROW_PAIR.as_pointer())
        width, stride = offsets.nitems, builder.extract_value(bins.shape, 1)
        last_column, last_row = builder.sub(width, _LONG(1)), builder.sub(rows.nitems, _LONG(1))
        # The address of each column's first bin, from the last column down.
        columns = cgutils.alloca_once(builder, sums.type, MAX_WIDTH)
        with cgutils.for_range(builder, width) as loop:
            first = builder.gep(sums, [builder.load(builder.gep(offsets.data, [loop.index]))])
            builder.store(first, builder.gep(columns, [builder.sub(last_column, loop.index)]))

        def locate(index: Any) -> tuple[Any, Any]:
            row = builder.zext(builder.load(builder.gep(rows.data, [index])), _LONG)
            return builder.gep(bins.data, [builder.mul(row, stride)]), builder.gep(row_pairs, [row])

        is_wide = builder.icmp_signed(">", width, _LONG(_WIDE_COLUMNS))
        lookahead = builder.select(is_wide, _LONG(_LOOKAHEAD // 2), _LONG(_LOOKAHEAD))
        with cgutils.for_range(builder, rows.nitems) as loop:
            ahead = builder.add(loop.index, lookahead)
            is_within = builder.icmp_signed("<", ahead, last_row)
            row, pair = locate(builder.select(is_within, ahead, last_row))
            for address in (row, builder.gep(row, [last_column]), pair):
                _prefetch(builder, address)
            row, pair = locate(loop.index)
            pair = builder.load(pair, align=4)
            pair = _as_word(builder, pair) if in_words else builder.sext(pair, _PAIR)
            _add_row(builder, columns, row, width, pair)

    return types.void(histogram, offsets, bins, pairs, rows), generate
