"""Explicit vectors for Numba, which LLVM lowers to whatever the processor has.

A vector's type is named for its element and lanes, as in `F32x16`. Arithmetic, `smaller` and `larger` take two
vectors of one type, or a vector and a number. Integers wrap. `smaller` and `larger` also take two numbers.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from facefit._native.memory import element_pointer, primitive

LANES = 16

INT32 = ir.IntType(32)
_READ_DATA_INTO_ALL_CACHES = (0, 3, 1)


class Vector(types.Type):
    def __init__(self, element: Any, lanes: int) -> None:
        self.element = element
        self.lanes = lanes
        super().__init__(f"{element}x{lanes}")

    @property
    def llvm(self) -> Any:
        is_float = self.element == types.float32
        return ir.VectorType(ir.FloatType() if is_float else ir.IntType(self.element.bitwidth), self.lanes)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


class Order(types.Type):
    """Which lanes `shuffle` picks."""

    def __init__(self, lanes: Iterable[int]) -> None:
        self.lanes = tuple(map(int, lanes))
        super().__init__(f"order{self.lanes}")


F32x8, F32x16, F32x32 = (Vector(types.float32, lanes) for lanes in (8, 16, 32))
I32x16, I32x32 = (Vector(types.int32, lanes) for lanes in (16, 32))
U16x8, U16x16, U16x32 = (Vector(types.uint16, lanes) for lanes in (8, 16, 32))
I16x16 = Vector(types.int16, 16)
U8x16, U8x32 = (Vector(types.uint8, lanes) for lanes in (16, 32))


def padded(count: int, multiple: int = LANES) -> int:
    return -(-count // multiple) * multiple


def pick(builder: Any, first: Any, lanes: Iterable[int], second: Any = None) -> Any:
    """For primitives: these lanes of one vector, or of two in a row."""
    mask = list(lanes)
    return builder.shuffle_vector(first, second or first, ir.VectorType(INT32, len(mask))(mask))


def broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    empty = ir.VectorType(scalar.type, 1)(ir.Undefined)
    return pick(builder, builder.insert_element(empty, scalar, INT32(0)), [0] * lanes)


def concatenate(builder: Any, vectors: list[Any]) -> Any:
    """For primitives: a power of two of equal vectors, as one."""
    while len(vectors) > 1:
        lanes = range(2 * vectors[0].type.count)
        vectors = [pick(builder, a, lanes, b) for a, b in zip(vectors[::2], vectors[1::2], strict=True)]
    return vectors[0]


def call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def vector_pointer(context: Any, builder: Any, span: Any, index: Any, vector: Vector) -> Any:
    pointer = element_pointer(context, builder, span, index, vector.lanes)
    return builder.bitcast(pointer, vector.llvm.as_pointer())


def _converted(builder: Any, value: Any, source: Vector, target: Vector) -> Any:
    if source.element == target.element:
        return value
    whole = Vector(types.int32, source.lanes)
    if source.element == types.float32:
        return _converted(builder, builder.fptosi(value, whole.llvm), whole, target)
    if target.element == types.float32:
        return builder.sitofp(_converted(builder, value, source, whole), target.llvm)
    if target.element.bitwidth <= source.element.bitwidth:
        return builder.trunc(value, target.llvm)
    return (builder.sext if source.element.signed else builder.zext)(value, target.llvm)


@primitive
def load(_: Any, span: Any, index: Any, kind: Any) -> Any:
    """A vector of type `kind`, converted from as many elements as it has lanes."""
    target = kind.instance_type
    stored = Vector(span.element, target.lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = builder.load(vector_pointer(context, builder, values[0], values[1], stored), align=1)
        return _converted(builder, value, stored, target)

    return target(span, types.intp, kind), emit


@primitive
def prefetch(_: Any, span: Any, index: Any) -> Any:
    """Ask for the cache line of an element that will soon be read. Any index is safe: a hint never faults."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        element = builder.gep(builder.extract_value(values[0], 0), [values[1]])
        address = builder.bitcast(element, cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *map(INT32, _READ_DATA_INTO_ALL_CACHES))

    return types.void(span, types.intp), emit


@primitive
def store(_: Any, span: Any, index: Any, vector: Any) -> Any:
    """Write a vector as the span's elements. Floats that become integers must fit, and are truncated."""
    stored = Vector(span.element, vector.lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = vector_pointer(context, builder, values[0], values[1], stored)
        builder.store(_converted(builder, values[2], vector, stored), pointer, align=1)

    return types.void(span, types.intp, vector), emit


@primitive
def convert(_: Any, vector: Any, kind: Any) -> Any:
    """The same numbers as another type. Floats must fit 32 bits, and are truncated."""
    target = kind.instance_type
    return target(vector, kind), lambda _, builder, __, values: _converted(builder, values[0], vector, target)


@primitive
def reinterpret(_: Any, vector: Any, kind: Any) -> Any:
    """The same bits as another type."""
    target = kind.instance_type
    return target(vector, kind), lambda _, builder, __, values: builder.bitcast(values[0], target.llvm)


@primitive
def fill(_: Any, value: Any, kind: Any) -> Any:
    target = kind.instance_type
    return target(target.element, kind), lambda _, builder, __, v: broadcast(builder, v[0], target.lanes)


def constant(values: Iterable[float], kind: Vector) -> Any:
    """A function of no arguments that gives this vector in a kernel."""
    lanes = [(float if kind.element == types.float32 else int)(value) for value in values]
    return primitive(lambda _: (kind(), lambda *_: kind.llvm(lanes)))


ramp = constant(range(LANES), F32x16)


@primitive
def shuffle(_: Any, vector: Any, order: Any) -> Any:
    lanes = order.instance_type.lanes
    picked = Vector(vector.element, len(lanes))
    return picked(vector, order), lambda _, builder, __, values: pick(builder, values[0], lanes)


@primitive
def join(_: Any, first: Any, second: Any) -> Any:
    """Two vectors of one type, as one of twice the lanes."""
    joined = Vector(first.element, 2 * first.lanes)
    return joined(first, first), lambda _, builder, __, values: concatenate(builder, list(values))


@primitive
def square_root(_: Any, vector: Any) -> Any:
    name = f"llvm.sqrt.v{vector.lanes}f32"
    return vector(vector), lambda _, builder, __, values: call(builder, name, vector.llvm, values[0])


def _has_avx2(context: Any) -> bool:
    _, _, features = context.codegen().magic_tuple()
    return "+avx2" in features.split(",")


@primitive
def multiply_pairs(_: Any, values: Any, weights: Any) -> Any:
    """A U16x16 of the weighted sums of neighbours in two U8x32. Requires weights under 128, and sums under 2^15."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = U16x16.llvm
        if _has_avx2(context):
            return call(builder, "llvm.x86.avx2.pmadd.ub.sw", words, *values)
        both = [builder.bitcast(value, words) for value in values]
        low = builder.mul(*(builder.and_(word, words(255)) for word in both))
        return builder.add(low, builder.mul(*(builder.lshr(word, words(8)) for word in both)))

    return U16x16(U8x32, U8x32), emit


@primitive
def multiply_high(_: Any, first: Any, second: Any) -> Any:
    """The top halves of the products of two vectors of sixteen 16-bit lanes."""
    wide = Vector(types.int32, LANES)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if _has_avx2(context):  # LLVM loses sight of it in loops
            name = "llvm.x86.avx2.pmulh.w" if first.element.signed else "llvm.x86.avx2.pmulhu.w"
            return call(builder, name, first.llvm, *values)
        product = builder.mul(*(_converted(builder, value, first, wide) for value in values))
        return builder.trunc(builder.lshr(product, wide.llvm(16)), first.llvm)

    return first(first, first), emit


@primitive
def gather(_: Any, span: Any, indices: Any, start: Any) -> Any:
    """An I32x16: for each of 16 indices from `indices[start]` on, the 16-bit element there and the next one."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        gathered = I32x16.llvm(ir.Undefined)
        for lane in range(LANES):  # quicker than the processors' own gathers
            place = element_pointer(context, builder, values[1], builder.add(values[2], cgutils.intp_t(lane)))
            pair = element_pointer(
                context, builder, values[0], builder.zext(builder.load(place), cgutils.intp_t), 2
            )
            both = builder.load(builder.bitcast(pair, INT32.as_pointer()), align=1)
            gathered = builder.insert_element(gathered, both, INT32(lane))
        return gathered

    return I32x16(span, indices, types.intp), emit


def smaller(first: Any, second: Any) -> Any:
    """The minimum; `second` where `first` is NaN."""


def larger(first: Any, second: Any) -> Any:
    """The maximum; `second` where `first` is NaN."""


# Each takes the builder, the type of an element, and two values.
Instruction = Callable[[Any, Any, Any, Any], Any]


def _arithmetic(name: str) -> Instruction:
    def emit(builder: Any, element: Any, first: Any, second: Any) -> Any:
        if isinstance(element, types.Float):
            return getattr(builder, f"f{name}")(first, second, flags=["contract"])
        return getattr(builder, name)(first, second)

    return emit


def _choice(comparison: str) -> Instruction:
    def emit(builder: Any, element: Any, first: Any, second: Any) -> Any:
        if isinstance(element, types.Float):
            compare = builder.fcmp_ordered
        else:
            compare = builder.icmp_signed if element.signed else builder.icmp_unsigned
        return builder.select(compare(comparison, first, second), first, second)

    return emit


def _shift_right(builder: Any, element: Any, first: Any, second: Any) -> Any:
    return (builder.ashr if element.signed else builder.lshr)(first, second)


def _define(function: Any, instruction: Instruction, *, for_numbers: bool = False) -> None:
    def result(first: Any, second: Any) -> Any:
        vectors = {kind for kind in (first, second) if isinstance(kind, Vector)}
        if for_numbers and not vectors:
            return types.float64 if types.Float in (type(first), type(second)) else types.intp
        return vectors.pop() if len(vectors) == 1 else None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        target = signature.return_type
        element = target.element if isinstance(target, Vector) else target
        operands = []
        for value, kind in zip(values, signature.args, strict=True):
            if not isinstance(kind, Vector):
                value = context.cast(builder, value, kind, element)
                value = broadcast(builder, value, target.lanes) if isinstance(target, Vector) else value
            operands.append(value)
        return instruction(builder, element, *operands)

    type_callable(function)(lambda context: result)
    for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *kinds)(emit)
    if for_numbers:
        lower_builtin(function, types.Number, types.Number)(emit)


_define(operator.add, _arithmetic("add"))
_define(operator.iadd, _arithmetic("add"))
_define(operator.sub, _arithmetic("sub"))
_define(operator.mul, _arithmetic("mul"))
_define(operator.truediv, lambda builder, _, first, second: builder.fdiv(first, second))
_define(operator.and_, lambda builder, _, first, second: builder.and_(first, second))
_define(operator.lshift, lambda builder, _, first, second: builder.shl(first, second))
_define(operator.rshift, _shift_right)
_define(smaller, _choice("<"), for_numbers=True)
_define(larger, _choice(">"), for_numbers=True)


def _reduction(instruction: Instruction) -> Any:
    def reduce(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value = values[0]
            while half := value.type.count // 2:
                halves = pick(builder, value, range(half)), pick(builder, value, range(half, 2 * half))
                value = instruction(builder, vector.element, *halves)
            return builder.extract_element(value, INT32(0))

        return vector.element(vector), emit

    return primitive(reduce)


lane_sum = _reduction(_arithmetic("add"))
lane_minimum = _reduction(_choice("<"))
lane_maximum = _reduction(_choice(">"))
