"""The byte arithmetic: exact on this processor, and compiled to the right instructions for the others."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from llvmlite import binding as llvm
from llvmlite import ir
from numba import types

from facefit._native import dot
from facefit._native.dense import NO_FLOOR, ROW, Activations, PackedLayer, dense, quantise_weights
from facefit._native.dot import PARTIAL_BOUND, SHORT_STEP, STEP, completed, dot_partly
from facefit._native.jit import _njit
from facefit._native.memory import span_of, struct_at, struct_type
from facefit._native.pipeline import KernelCompiler
from facefit._native.simd import LANES, I32x32, fill, pick, store

LAYER, ROOM = struct_type(PackedLayer), struct_type(Activations)
BURST = 96


def compiled(function):
    return _njit(function, pipeline_class=KernelCompiler)


@compiled
def run_dense(layer, x, n_rows, y, room):
    dense(struct_at(layer, LAYER), span_of(x), n_rows, span_of(y), False, NO_FLOOR, struct_at(room, ROOM))


def products(weights, activations):
    """Two rows times a matrix of 16 outputs, by whole steps and by partial ones."""

    @compiled
    def both_ways(x, packed, whole, partly):
        sums = fill(0, I32x32)
        for at in range(0, BURST, STEP):
            sums = dot.dot(sums, span_of(x), at, BURST, span_of(packed), at * LANES)
        store(span_of(whole), 0, sums)
        sums = fill(0, I32x32)
        for at in range(0, BURST, SHORT_STEP):
            sums = dot_partly(sums, span_of(x), at, BURST, span_of(packed), at * LANES)
        store(span_of(partly), 0, completed(sums))

    results = np.zeros((2, len(weights), 2, LANES), np.int32)
    for index, matrix in enumerate(weights):
        both_ways(activations[index], PackedLayer.of(matrix, 1, 0).weights, *results[:, index])
    return results


def emulated(builder, name, result, sums, activations, weights):
    """`vpdpbusd` and `sdot` as their manuals give them: each lane gains the products of its four bytes."""
    narrow, wide = (ir.VectorType(ir.IntType(bits), 4 * result.count) for bits in (8, 32))
    widen = builder.zext if "vpdpbusd" in name else builder.sext
    first, second = (builder.bitcast(operand, narrow) for operand in (activations, weights))
    terms = builder.mul(widen(first, wide), builder.sext(second, wide))
    for byte in range(4):
        sums = builder.add(sums, pick(builder, terms, range(byte, wide.count, 4)))
    return sums


@pytest.mark.parametrize("way", [None, dot.Portable(), dot.Vnni(16), dot.Vnni(8), dot.Arm()])
def test_products_are_exact_even_at_the_extremes(monkeypatch, way):
    if way:
        monkeypatch.setattr(dot, "instructions_for", lambda *_: way)
        monkeypatch.setattr(dot, "call", emulated)
    random = np.random.default_rng(0)
    floats = random.normal(size=(4, BURST, LANES))
    floats[2:] = np.abs(floats[2:]) * [[[1]], [[-1]]]
    activations = random.integers(0, 128, (4, 2, BURST), np.uint8)
    activations[2:] = 127
    full = np.sign(floats).astype(np.int8) * np.int8(127)
    bounded = np.array([quantise_weights(matrix, BURST)[0] for matrix in floats])
    whole, partly = products(np.concatenate([full, bounded]), np.tile(activations, (2, 1, 1)))
    np.testing.assert_array_equal(whole[:4], activations.astype(int) @ full)
    np.testing.assert_array_equal(partly[4:], activations.astype(int) @ bounded)
    # No precision is given away.
    assert 0.9 * PARTIAL_BOUND < bounded[2].sum(axis=0).max() / 2 <= PARTIAL_BOUND


@settings(derandomize=True, deadline=None, max_examples=30)
@given(
    st.integers(1, 300),
    st.integers(1, 70),
    st.integers(1, 2),
    st.sampled_from([-3.0, 0.0, 5.0]),
    st.floats(-6, 6),
)
def test_a_dense_layer_errs_by_its_rounding_alone(n_inputs, n_outputs, n_rows, centre, log_size):
    random = np.random.default_rng(n_inputs)
    weights, scale = quantise_weights(random.normal(size=(n_inputs, n_outputs)))
    x, y = np.full((2, 2, ROW), 1e9, np.float32)
    x[:, :n_inputs] = inputs = random.normal(centre, 1, (2, n_inputs)) * 10**log_size
    layer, room = PackedLayer.of(weights, scale, np.zeros(n_outputs)), Activations.allocate()
    run_dense(layer.address, x, n_rows, y, room.address)
    for row in range(n_rows):
        step = np.ptp([0, *inputs[row]]) / 127
        rounded = (room.values[row * ROW :][:n_inputs] - room.zero_points[row]) * step
        assert np.abs(rounded - inputs[row]).max() <= 0.51 * step
        np.testing.assert_allclose(
            y[row, :n_outputs], rounded @ (weights * scale), atol=0.05 * step, rtol=1e-4
        )


@pytest.mark.parametrize(
    ("triple", "features", "instruction"),
    [
        ("x86_64-unknown-linux-gnu", "+avx2,+avx512f,+avx512bw,+avx512vl,+avx512vnni", "vpdpbusd\t%zmm"),
        ("x86_64-unknown-linux-gnu", "+avx2,+avxvnni", "vpdpbusd\t%ymm"),
        ("x86_64-unknown-linux-gnu", "+avx2", "vpmaddubsw"),
        ("x86_64-unknown-linux-gnu", "+sse2", "pmullw"),
        ("aarch64-unknown-linux-gnu", "+neon,+dotprod", "sdot"),
        ("aarch64-unknown-linux-gnu", "+neon", "mul"),
    ],
)
def test_each_processor_gets_its_own_dot_product(triple, features, instruction):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        machine = llvm.Target.from_triple(triple).create_target_machine(features=features)
    except RuntimeError:
        pytest.skip(f"this LLVM cannot compile for {triple}")
    way, module = dot.instructions_for(triple, features), ir.Module()
    operand = ir.VectorType(ir.IntType(types.int8.bitwidth), 4 * way.outputs)
    function = ir.Function(module, ir.FunctionType(way.sums, [way.sums, operand, operand]), "step")
    builder = ir.IRBuilder(function.append_basic_block())
    builder.ret(way.complete(builder, way.add_partly(builder, function.args[0], [function.args[1:]])))
    assert instruction in machine.emit_assembly(llvm.parse_assembly(str(module)))
