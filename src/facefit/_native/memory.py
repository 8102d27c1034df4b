"""What kernels see of memory: spans of elements, and structs that Python fills in.

Both are a pointer or two in compiled code, which keeps calls cheap and the first run short. Indices never wrap,
and are checked when NUMBA_BOUNDSCHECK is set.
"""

import operator
import struct
from dataclasses import fields
from functools import cache, cached_property
from types import UnionType
from typing import Annotated, Any, cast, get_args, get_origin

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

CACHE_LINE = 64
POINT = types.UniTuple(types.float32, 2)

_WORD = 8  # bytes
primitive: Any = intrinsic


class Span(types.Type):
    """Elements in a row. `span[i]`, `span[i] = value` and `len(span)` work; `tail` stands in for a slice."""

    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"span({element})")


@register_model(Span)
class _SpanModel(models.StructModel):
    def __init__(self, manager: Any, kind: Span) -> None:
        super().__init__(manager, kind, [("data", types.CPointer(kind.element)), ("length", types.intp)])


Floats = Annotated[np.ndarray, Span(types.float32)]
Doubles = Annotated[np.ndarray, Span(types.float64)]
Complexes = Annotated[np.ndarray, Span(types.complex128)]
Points = Annotated[np.ndarray, Span(POINT)]  # float32 (n, 2), read and written as `x, y = points[i]`
Integers = Annotated[np.ndarray, Span(types.int32)]
Words = Annotated[np.ndarray, Span(types.uint16)]
Bytes = Annotated[np.ndarray, Span(types.uint8)]
Weights = Annotated[np.ndarray, Span(types.int8)]


def aligned_zeros(length: int, dtype: Any) -> np.ndarray:
    """Memory in which whole vectors do not straddle cache lines. Pages cost nothing until they are touched."""
    size = length * np.dtype(dtype).itemsize
    block = np.zeros(size + CACHE_LINE, np.uint8)
    return block[-block.ctypes.data % CACHE_LINE :][:size].view(dtype)


def element_pointer(context: Any, builder: Any, span: Any, index: Any, count: int = 1) -> Any:
    """For primitives: the address of `count` elements from `index` on."""
    if context.enable_boundscheck:
        for end in (index, builder.add(index, index.type(count - 1))):
            cgutils.do_boundscheck(context, builder, end, builder.extract_value(span, 1))
    return builder.gep(builder.extract_value(span, 0), [index])


def make_span(context: Any, builder: Any, kind: Span, data: Any, length: Any) -> Any:
    empty = context.get_value_type(kind)(ir.Undefined)
    return builder.insert_value(
        builder.insert_value(empty, builder.bitcast(data, empty.type.elements[0]), 0), length, 1
    )


@primitive
def span_of(_: Any, array: Any) -> Any:
    """A contiguous array of any shape, flat."""
    kind = Span(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = context.make_array(array)(context, builder, values[0])
        return make_span(context, builder, kind, parts.data, parts.nitems)

    return kind(array), emit


@primitive
def tail(_: Any, span: Any, start: Any) -> Any:
    """As `span[start:]`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = builder.gep(builder.extract_value(values[0], 0), [values[1]])
        return make_span(
            context, builder, span, data, builder.sub(builder.extract_value(values[0], 1), values[1])
        )

    return span(span, types.intp), emit


def _recaster(element: Any) -> Any:
    def recast(_: Any, span: Any, length: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return make_span(context, builder, Span(element), builder.extract_value(values[0], 0), values[1])

        return Span(element)(span, types.intp), emit

    return primitive(recast)


as_points = _recaster(POINT)  # as_points(floats, n_points)
as_bytes = _recaster(types.uint8)  # as_bytes(span, n_bytes)


@type_callable(operator.getitem)
def _type_get(context: Any) -> Any:
    return lambda span, index: span.element(span, types.intp) if isinstance(span, Span) else None


@lower_builtin(operator.getitem, Span, types.Integer)
def _get(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(element_pointer(context, builder, *values))


@type_callable(operator.setitem)
def _type_set(context: Any) -> Any:
    return lambda span, index, value: types.void(span, types.intp, value) if isinstance(span, Span) else None


@lower_builtin(operator.setitem, Span, types.Integer, types.Any)
def _set(context: Any, builder: Any, signature: Any, values: Any) -> None:
    value = context.cast(builder, values[2], signature.args[2], signature.args[0].element)
    builder.store(value, element_pointer(context, builder, values[0], values[1]))


@type_callable(len)
def _type_length(context: Any) -> Any:
    return lambda span: types.intp if isinstance(span, Span) else None


@lower_builtin(len, Span)
def _length(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.extract_value(values[0], 1)


class Struct:
    """The base of dataclasses that kernels read by attribute.

    A field is an int, a float, a bool, one of the spans above, another Struct, `Struct | None` (None is false in a
    kernel), or a tuple of Structs. A kernel gets `address` and calls `struct_at`. It may assign to the numbers of
    one that is not frozen, though Python does not see that. An instance keeps alive all that it points to.
    """

    @cached_property
    def address(self) -> int:
        words: list[int] = []
        for name, (_, kind) in struct_type(cast(Any, type(self))).members.items():
            words += self._words(name, kind)
        return self._keep(np.array(words, np.int64))

    def _words(self, name: str, kind: Any) -> list[int]:
        value = getattr(self, name)
        if isinstance(kind, StructType):
            return [value.address if value else 0]
        if isinstance(kind, types.Float):
            return list(struct.unpack("q", struct.pack("d", value)))
        if not isinstance(kind, Span):
            return [int(value)]
        if isinstance(kind.element, StructType):
            return [self._keep(np.array([item.address for item in value], np.int64)), len(value)]
        is_points = kind.element == POINT
        elements = np.ascontiguousarray(value, "float32" if is_points else kind.element.name)
        return [self._keep(elements), elements.size // 2 if is_points else elements.size]

    def _keep(self, array: np.ndarray) -> int:
        vars(self).setdefault("_kept", []).append(array)
        return array.ctypes.data


class StructType(types.Type):
    """`members` has each field's offset in bytes and its type."""

    def __init__(self, name: str, members: dict[str, tuple[int, Any]]) -> None:
        self.members = members
        super().__init__(name)


register_model(StructType)(models.OpaqueModel)


@cache
def struct_type(struct_class: Any) -> StructType:
    members = {}
    offset = 0
    for field in fields(struct_class):
        kind = _member_type(field.type)
        members[field.name] = offset, kind
        offset += 2 * _WORD if isinstance(kind, Span) else _WORD
    return StructType(struct_class.__name__, members)


def _member_type(annotation: Any) -> Any:
    origin = get_origin(annotation)
    if origin is Annotated:
        return get_args(annotation)[1]
    if origin is tuple:
        return Span(struct_type(get_args(annotation)[0]))
    if origin is UnionType:
        return struct_type(get_args(annotation)[0])
    numbers = {int: types.intp, bool: types.intp, float: types.float64}
    return numbers.get(annotation) or struct_type(annotation)


@primitive
def struct_at(_: Any, address: Any, kind: Any) -> Any:
    """The struct of a `struct_type` at an instance's `address`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], cgutils.voidptr_t)

    return kind.instance_type(types.intp, kind), emit


@infer_getattr
class _StructAttributes(AttributeTemplate):
    key = StructType

    def generic_resolve(self, kind: StructType, name: str) -> Any:  # type: ignore[override]
        return kind.members[name][1] if name in kind.members else None


def _member_pointer(context: Any, builder: Any, kind: StructType, value: Any, name: str) -> Any:
    offset, member = kind.members[name]
    return builder.bitcast(
        builder.gep(value, [cgutils.intp_t(offset)]), context.get_value_type(member).as_pointer()
    )


@lower_getattr_generic(StructType)
def _get_member(context: Any, builder: Any, kind: StructType, value: Any, name: str) -> Any:
    member = builder.load(_member_pointer(context, builder, kind, value, name))
    # Pointers never change, so loops need not reread them.
    if not isinstance(kind.members[name][1], types.Number):
        member.set_metadata("invariant.load", builder.module.add_metadata([]))
    return member


@lower_setattr_generic(StructType)
def _set_member(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    kind, given = signature.args
    value = context.cast(builder, values[1], given, kind.members[name][1])
    builder.store(value, _member_pointer(context, builder, kind, values[0], name))


@type_callable(bool)
def _type_truth(context: Any) -> Any:
    return lambda value: types.boolean if isinstance(value, StructType) else None


@lower_builtin(bool, StructType)
def _is_present(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return cgutils.is_not_null(builder, values[0])
