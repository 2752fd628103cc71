"""Vectors of 64 bytes for compiled code, for loops that LLVM would not vectorise by itself.

Arithmetic and comparisons work lane by lane, and a number stands for itself in every lane. Integers
are signed, and wrap around. LLVM makes of each operation what the CPU has: one AVX-512 instruction,
two of AVX2, or four of SSE or NEON. Loads and stores take flat indices, and do not check them.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

VECTOR_BYTES = 64
# The lanes of a vector of int32 or float32.
WORDS = VECTOR_BYTES // 4
_INT = ir.IntType(32)


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, count: int = 0) -> None:
        self.dtype, self.count = dtype, count or 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(f"{self.count} lanes of {dtype}")


@register_model(Lanes)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _shuffled(builder: Any, first: Any, second: Any, sources: Iterable[int]) -> Any:
    """Lanes picked from two vectors laid end to end."""
    numbers = [_INT(source) for source in sources]
    return builder.shuffle_vector(first, second, ir.VectorType(_INT, len(numbers))(numbers))


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    if isinstance(kind, Lanes):
        return value
    empty = context.get_value_type(lanes)(None)
    single = builder.insert_element(empty, context.cast(builder, value, kind, lanes.dtype), _INT(0))
    return _shuffled(builder, single, empty, [0] * lanes.count)


def _vector_among(kinds: Iterable[Any]) -> Any:
    return next((kind for kind in kinds if isinstance(kind, Lanes)), None)


def _define(function: Any, on_integers: str, on_floats: str, comparison: str = "") -> None:
    """Make an operator of the IR builder's methods of these names."""

    def result_type(left: Any, right: Any) -> Any:
        lanes = _vector_among((left, right))
        return Lanes(types.boolean, lanes.count) if lanes and comparison else lanes

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = _vector_among(signature.args)
        operands = [
            _as_lanes(context, builder, value, kind, lanes)
            for value, kind in zip(arguments, signature.args, strict=True)
        ]
        method = getattr(builder, on_floats if lanes.dtype in types.real_domain else on_integers)
        return method(comparison, *operands) if comparison else method(*operands)

    type_callable(function)(lambda _: result_type)
    for kinds in (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes):
        lower_builtin(function, *kinds)(generate)


_define(operator.add, "add", "fadd")
_define(operator.sub, "sub", "fsub")
_define(operator.mul, "mul", "fmul")
_define(operator.truediv, "", "fdiv")
_define(operator.and_, "and_", "")
_define(operator.or_, "or_", "")
_define(operator.gt, "icmp_signed", "fcmp_ordered", ">")
_define(operator.eq, "icmp_signed", "fcmp_ordered", "==")
_define(operator.ne, "icmp_signed", "fcmp_ordered", "!=")


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    element = builder.gep(context.make_array(kind)(context, builder, array).data, [index])
    return builder.bitcast(element, context.get_value_type(Lanes(kind.dtype)).as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=1)

    return Lanes(array.dtype)(array, types.int64), generate


@intrinsic
def store(_: Any, array: Any, index: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = _as_lanes(context, builder, arguments[2], values, Lanes(array.dtype))
        builder.store(vector, _address(context, builder, array, *arguments[:2]), align=1)

    return types.void(array, types.int64, values), generate


@intrinsic
def full(_: Any, number: Any) -> Any:
    """A number in every lane, with its type."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _as_lanes(context, builder, arguments[0], number, signature.return_type)

    return Lanes(number)(number), generate


@intrinsic
def lane_numbers(_: Any) -> Any:
    """0, 1, 2 and so on, as int32."""
    return Lanes(types.int32)(), lambda *_: ir.VectorType(_INT, WORDS)(list(range(WORDS)))


@intrinsic
def select(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    lanes = _vector_among((if_true, if_false))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = _as_lanes(context, builder, arguments[1], if_true, lanes)
        second = _as_lanes(context, builder, arguments[2], if_false, lanes)
        return builder.select(arguments[0], first, second)

    return lanes(condition, if_true, if_false), generate


def _of_one_vector(result: Any) -> Callable[..., Any]:
    """Makes an intrinsic of a function of a builder and a vector."""

    def decorate(build: Callable[[Any, Any], Any]) -> Any:
        def typed(_: Any, lanes: Any) -> Any:
            return result(lanes), lambda _, builder, __, arguments: build(builder, arguments[0])

        typed.__name__ = build.__name__
        return intrinsic(typed)

    return decorate


@_of_one_vector(Lanes(types.float32))
def as_floats(builder: Any, words: Any) -> Any:
    return builder.sitofp(words, ir.VectorType(ir.FloatType(), WORDS))


@_of_one_vector(types.float32)
def largest(builder: Any, floats: Any) -> Any:
    """Of floats that are neither negative nor NaN, which as integers keep their order."""
    words = builder.bitcast(floats, ir.VectorType(_INT, WORDS))
    name, kind = f"llvm.vector.reduce.smax.v{WORDS}i32", ir.FunctionType(_INT, [words.type])
    bits = builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [words])
    return builder.bitcast(bits, ir.FloatType())


@_of_one_vector(Lanes(types.int32))
def last(builder: Any, words: Any) -> Any:
    """The last lane's value, in every lane."""
    return _shuffled(builder, words, words, [WORDS - 1] * WORDS)


@_of_one_vector(Lanes(types.int32))
def running_sums(builder: Any, words: Any) -> Any:
    """Each lane plus those before it: within groups of four lanes, then of eight, and then all.

    Steps in this order seldom move a value between the narrower vectors of an older CPU.
    """
    lanes, zero = range(WORDS), WORDS
    steps = [[lane - back if lane % 4 >= back else zero for lane in lanes] for back in (1, 2)]
    steps += [
        [lane - lane % half - 1 if lane & half else zero for lane in lanes] for half in (4, 8)
    ]
    for sources in steps:
        words = builder.add(words, _shuffled(builder, words, words.type(None), sources))
    return words


@intrinsic
def unzip(_: Any, first: Any, second: Any) -> Any:
    """The even lanes of two vectors, and their odd lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        halves = [
            _shuffled(builder, arguments[0], arguments[1], range(start, 2 * first.count, 2))
            for start in range(2)
        ]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(first, 2)(first, second), generate
