"""Explicit float32 vectors for Numba. LLVM lowers them to whatever the processor has.

Eight lanes hold one pixel's orientation bins; sixteen hold a run of pixels or of a layer's outputs.
Arithmetic takes vectors and scalars. Arrays are flat and contiguous, and indices never wrap.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_typed: Any = intrinsic


class Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"float32x{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(_FLOAT, vector.lanes))


_WIDE = Vector(LANES)


def _pick(builder: Any, value: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(value, value, ir.VectorType(_INT, len(lanes))(list(lanes)))


def _broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    empty = ir.VectorType(scalar.type, lanes)(ir.Undefined)
    return _pick(builder, builder.insert_element(empty, scalar, _INT(0)), [0] * lanes)


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, lanes: int) -> Any:
    if isinstance(kind, Vector):
        return value
    return _broadcast(builder, context.cast(builder, value, kind, types.float32), lanes)


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, count: int) -> Any:
    """A pointer to `count` elements as one vector; checked when NUMBA_BOUNDSCHECK is set."""
    view = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for end in (index, builder.add(index, index.type(count - 1))):
            cgutils.do_boundscheck(context, builder, end, view.nitems)
    block = ir.VectorType(context.get_data_type(kind.dtype), count)
    return builder.bitcast(builder.gep(view.data, [index]), block.as_pointer())


def _to_floats(builder: Any, value: Any, dtype: Any) -> Any:
    if dtype == types.float32:
        return value
    widen = builder.sext if dtype.signed else builder.zext
    lanes = value.type.count
    return builder.sitofp(widen(value, ir.VectorType(_INT, lanes)), ir.VectorType(_FLOAT, lanes))


def _loader(lanes: int, step: int = 1, phase: int = 0) -> Any:
    """load(array, index): `lanes` elements, `step` apart, from `index + phase` on. Step 0 repeats one."""

    def load(_: Any, array: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            block = builder.load(
                _address(context, builder, array, values[0], values[1], lanes * step or 1), align=1
            )
            picked = _pick(builder, block, [phase + step * lane for lane in range(lanes)])
            return _to_floats(builder, picked, array.dtype)

        return Vector(lanes)(array, types.intp), emit

    return _typed(load)


load8, load16, repeat8, repeat16 = _loader(8), _loader(LANES), _loader(8, 0), _loader(LANES, 0)
evens, odds = (_loader(LANES, 2, phase) for phase in range(2))
first_of3, second_of3, third_of3 = (_loader(LANES, 3, phase) for phase in range(3))
first_of4, second_of4, third_of4 = (_loader(LANES, 4, phase) for phase in range(3))


@_typed
def strided(_: Any, array: Any, index: Any, step: Any) -> Any:
    """Sixteen floats, any step apart."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = ir.VectorType(_FLOAT, LANES)(ir.Undefined)
        for lane in range(LANES):
            at = builder.add(values[1], builder.mul(values[2], cgutils.intp_t(lane)))
            one = builder.load(_address(context, builder, array, values[0], at, 1), align=1)
            vector = builder.insert_element(vector, builder.extract_element(one, _INT(0)), _INT(lane))
        return vector

    return _WIDE(array, types.intp, types.intp), emit


def _filler(lanes: int) -> Any:
    def fill(_: Any, value: Any) -> Any:
        return Vector(lanes)(types.float32), lambda context, builder, _, v: _broadcast(builder, v[0], lanes)

    return _typed(fill)


fill8, fill16 = _filler(8), _filler(LANES)


@_typed
def ramp16(_: Any) -> Any:
    """0, 1, ..., 15"""
    return _WIDE(), lambda *_: ir.VectorType(_FLOAT, LANES)([float(lane) for lane in range(LANES)])


@_typed
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector. For a uint8 array the values must lie in [0, 256), and are truncated."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer, value = _address(context, builder, array, values[0], values[1], vector.lanes), values[2]
        if array.dtype != types.float32:
            whole = builder.fptosi(value, ir.VectorType(_INT, vector.lanes))
            value = builder.trunc(whole, ir.VectorType(ir.IntType(8), vector.lanes))
        builder.store(value, pointer, align=1)

    return types.void(array, types.intp, vector), emit


@_typed
def interleave(_: Any, source: Any, first: Any, second: Any, target: Any, index: Any) -> Any:
    """Write the 16 bytes from `first` on and the 16 from `second` on, alternately."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        runs = (
            builder.load(_address(context, builder, source, values[0], at, LANES), align=1)
            for at in values[1:3]
        )
        order = ir.VectorType(_INT, 2 * LANES)([lane // 2 + lane % 2 * LANES for lane in range(2 * LANES)])
        pointer = _address(context, builder, target, values[3], values[4], 2 * LANES)
        builder.store(builder.shuffle_vector(*runs, order), pointer, align=1)

    return types.void(source, types.intp, types.intp, target, types.intp), emit


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


@_typed
def four_bytes(_: Any, array: Any, stride: Any, x: Any, y: Any) -> Any:
    """The bytes from `2 * (y * stride + x)` on, for each lane's whole, non-negative x and y."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        ints, words = ir.VectorType(_INT, LANES), ir.VectorType(_INT, LANES)(ir.Undefined)
        rows = builder.mul(builder.fptosi(values[3], ints), _broadcast(builder, values[1], LANES))
        offsets = builder.shl(builder.add(rows, builder.fptosi(values[2], ints)), ints([1] * LANES))
        for lane in map(_INT, range(LANES)):
            offset = builder.zext(builder.extract_element(offsets, lane), cgutils.intp_t)
            pointer = builder.bitcast(
                _address(context, builder, array, values[0], offset, 4), _INT.as_pointer()
            )
            words = builder.insert_element(words, builder.load(pointer, align=1), lane)
        split = (
            builder.and_(builder.lshr(words, ints([shift] * LANES)), ints([255] * LANES))
            for shift in (0, 8, 16, 24)
        )
        floats = [builder.sitofp(byte, ir.VectorType(_FLOAT, LANES)) for byte in split]
        return context.make_tuple(builder, signature.return_type, floats)

    return types.UniTuple(_WIDE, 4)(array, types.int32, x, y), emit


def _unary(name: str) -> Any:
    def apply(_: Any, vector: Any) -> Any:
        full_name = f"llvm.{name}.v{vector.lanes}f32"
        return vector(vector), lambda context, builder, _, v: _call(builder, full_name, v[0].type, v[0])

    return _typed(apply)


root = _unary("sqrt")


@_typed
def whole_part(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.sitofp(builder.fptosi(values[0], ir.VectorType(_INT, vector.lanes)), values[0].type)

    return vector(vector), emit


@_typed
def total(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = values[0]
        while (half := value.type.count // 2) > 0:
            value = builder.fadd(
                _pick(builder, value, range(half)), _pick(builder, value, range(half, 2 * half))
            )
        return builder.extract_element(value, _INT(0))

    return types.float32(vector), emit


@_typed
def read_only(_: Any, array: Any) -> Any:
    """The same array under the type that callers' pictures have, so that one compiled form serves both."""
    return array.copy(readonly=True)(array), lambda context, builder, signature, values: values[0]


def larger(first: Any, second: Any) -> Any:
    """The lane-wise maximum; `second` where `first` is NaN."""


def smaller(first: Any, second: Any) -> Any:
    """The lane-wise minimum; `second` where `first` is NaN."""


def _define(function: Any, instruction: Callable[[Any, Any, Any], Any]) -> None:
    def result(first: Any, second: Any) -> Any:
        return next((kind for kind in (first, second) if isinstance(kind, Vector)), None)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = signature.return_type.lanes
        pairs = zip(values, signature.args, strict=True)
        return instruction(builder, *(_as_vector(context, builder, *pair, lanes) for pair in pairs))

    type_callable(function)(lambda context: result)
    for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *kinds)(emit)


for _operator in (operator.add, operator.iadd):
    _define(_operator, lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
_define(larger, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_define(smaller, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


def aligned_floats(count: int) -> np.ndarray:
    """Uninitialised memory in which whole vectors do not straddle cache lines."""
    block = np.empty(count + LANES, np.float32)
    return block[-block.ctypes.data % 64 // 4 :][:count]
