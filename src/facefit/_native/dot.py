"""The dot product of bytes, in each processor's own instructions. All of them give the same integers.

Activations are bytes from 0 to 127, and weights are signed bytes. A step multiplies some activations with a block of
weights for 16 outputs, which lies as [quad][output][4]: four consecutive inputs make a quad.
"""

from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from facefit._native.memory import element_pointer, primitive
from facefit._native.simd import INT32, LANES, Vector, broadcast, call, concatenate, pick, vector_pointer

TOP_ACTIVATION = 127
QUAD = 4
STEP = 16  # inputs of `dot`
SHORT_STEP = 8  # inputs of `dot_partly`
# A partial sum may have only 16 bits. So of the weights that meet in one, neither sign may add up to more than this.
PARTIAL_BOUND = (2**15 - 1) // TOP_ACTIVATION

# A pair is a quad of activations, repeated for each output, and those outputs' weights; both as bytes.
Pairs = list[tuple[Any, Any]]
_SHORTS = ir.VectorType(ir.IntType(16), 16)


class Portable:
    """Plain vector code. Each subclass is a processor's own way."""

    outputs = 4  # in a register

    @property
    def sums(self) -> Any:
        return ir.VectorType(INT32, self.outputs)

    def multiply(self, builder: Any, pairs: Pairs) -> Any:
        shorts = ir.VectorType(ir.IntType(16), 2 * self.outputs)
        halves = []
        for pair in pairs:
            words = [builder.bitcast(operand, shorts) for operand in pair]
            high = builder.mul(*(builder.ashr(word, shorts(8)) for word in words))
            low = builder.mul(*(builder.ashr(builder.shl(word, shorts(8)), shorts(8)) for word in words))
            both = builder.bitcast(builder.add(high, low), self.sums)
            halves += [builder.ashr(half, self.sums(16)) for half in (both, builder.shl(both, self.sums(16)))]
        return reduce(builder.add, halves)

    def add_whole(self, builder: Any, sums: Any, pairs: Pairs) -> Any:
        # Multiplying from zero, and adding last, keeps one step from waiting for the one before.
        return builder.add(sums, self.multiply(builder, pairs))

    def add_partly(self, builder: Any, partial: Any, pairs: Pairs) -> Any:
        return self.add_whole(builder, partial, pairs)

    def complete(self, builder: Any, partial: Any) -> Any:
        return partial


class Arm(Portable):
    def multiply(self, builder: Any, pairs: Pairs) -> Any:
        sums = self.sums(0)
        for pair in pairs:
            sums = call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", self.sums, sums, *pair)
        return sums


class Vnni(Portable):
    def __init__(self, outputs: int) -> None:
        self.outputs = outputs

    def multiply(self, builder: Any, pairs: Pairs) -> Any:
        sums = self.sums(0)
        for pair in pairs:
            # LLVM 22 types these operands as bytes, and upgrades this older form as it reads it.
            operands = (builder.bitcast(operand, self.sums) for operand in pair)
            sums = call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * self.outputs}", self.sums, sums, *operands)
        return sums


class Avx2(Portable):
    """Multiplies into 16 bits, and widens in a second instruction, which partial sums put off."""

    outputs = 8

    def multiply(self, builder: Any, pairs: Pairs) -> Any:
        return reduce(builder.add, (self.complete(builder, short) for short in self._shorts(builder, pairs)))

    def add_partly(self, builder: Any, partial: Any, pairs: Pairs) -> Any:
        shorts = reduce(builder.add, self._shorts(builder, pairs), builder.bitcast(partial, _SHORTS))
        return builder.bitcast(shorts, self.sums)

    def complete(self, builder: Any, partial: Any) -> Any:
        return call(
            builder, "llvm.x86.avx2.pmadd.wd", self.sums, builder.bitcast(partial, _SHORTS), _SHORTS(1)
        )

    def _shorts(self, builder: Any, pairs: Pairs) -> list[Any]:
        return [call(builder, "llvm.x86.avx2.pmadd.ub.sw", _SHORTS, *pair) for pair in pairs]


def instructions_for(triple: str, features: str) -> Portable:
    present = set(features.split(","))
    if {"+avx512vnni", "+avx512f"} <= present:
        return Vnni(16)
    if "+avx2" in present:
        return Vnni(8) if "+avxvnni" in present else Avx2()
    if "+dotprod" in present or triple.startswith("arm64-apple"):  # LLVM lists no features on a Mac
        return Arm()
    return Portable()


def _target(context: Any) -> Portable:
    triple, _, features = context.codegen().magic_tuple()
    return instructions_for(triple, features)


def _registers(builder: Any, sums: Any, outputs: int) -> list[Any]:
    return [
        pick(builder, sums, range(first, first + outputs)) for first in range(0, sums.type.count, outputs)
    ]


def _dot(n_inputs: int, method: str) -> Any:
    def dot(_: Any, sums: Any, activations: Any, start: Any, row_step: Any, weights: Any, block: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            sums, activations, start, row_step, weights, block = values
            target = _target(context)
            register = Vector(types.int8, QUAD * target.outputs)

            def after(index: Any, offset: int) -> Any:
                return builder.add(index, cgutils.intp_t(offset))

            def repeated_quad(index: Any) -> Any:
                pointer = element_pointer(context, builder, activations, index, QUAD)
                quad = builder.load(builder.bitcast(pointer, INT32.as_pointer()), align=1)
                return builder.bitcast(broadcast(builder, quad, target.outputs), register.llvm)

            def weights_at(offset: int) -> Any:
                return builder.load(
                    vector_pointer(context, builder, weights, after(block, offset), register), align=1
                )

            before = iter(_registers(builder, sums, target.outputs))
            results = []
            for row in range(sums.type.count // LANES):
                row_start = builder.add(start, builder.mul(row_step, cgutils.intp_t(row)))
                quads = {first: repeated_quad(after(row_start, first)) for first in range(0, n_inputs, QUAD)}
                for output in range(0, LANES, target.outputs):
                    pairs = [
                        (quad, weights_at(first * LANES + output * QUAD)) for first, quad in quads.items()
                    ]
                    results.append(getattr(target, method)(builder, next(before), pairs))
            return concatenate(builder, results)

        return sums(sums, activations, types.intp, types.intp, weights, types.intp), emit

    return primitive(dot)


# dot(sums, activations, start, row_step, weights, block) adds one step to int32 `sums`, which has 16 lanes for each
# of 1, 2 or 4 rows. Row r reads activations from `start + r * row_step`, and all rows the weights from `block`.
dot = _dot(STEP, "add_whole")
# The same for a short step, into partial sums that start at 0 and mean nothing until they are `completed`.
# Requires weights within PARTIAL_BOUND, over all steps in between: see `dense.quantise_weights`.
dot_partly = _dot(SHORT_STEP, "add_partly")


@primitive
def completed(_: Any, partial: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        target = _target(context)
        registers = _registers(builder, values[0], target.outputs)
        return concatenate(builder, [target.complete(builder, register) for register in registers])

    return partial(partial), emit
