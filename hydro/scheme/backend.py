"""The CPU back end: compilation decorators, parallel loop primitives and LLVM intrinsics.

One thread block sweeps each tile. On a CPU the block is a single thread, and in `hydro.cuda.backend` it is
a CUDA block.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import extending, types

from eosplug.jit.decorators import INTERNAL_OPTIONS, jit_cached
from eosplug.jit.numba_compat import cgutils

# The kernels do not allocate. Reference counting is disabled, because threads would contend for it.
_NO_REFCOUNT_OPTIONS: dict[str, Any] = {"_nrt": False, "no_cfunc_wrapper": True}
_INTERNAL_OPTIONS: dict[str, Any] = INTERNAL_OPTIONS | _NO_REFCOUNT_OPTIONS

intrinsic: Any = extending.intrinsic  # its own annotations count the typing context as an argument

# A loop distributed over a thread block, after an implicit barrier. Iterations must be independent.
block_range = range
grid_range = range  # a loop distributed over all thread blocks, with no barrier


def jit_kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` as a cached kernel that the host can call."""
    return jit_cached(function, **_NO_REFCOUNT_OPTIONS)


def jit_device_function(function: Callable[..., Any]) -> Any:
    """Compile `function` for calls from kernels only."""
    return numba.njit(**_INTERNAL_OPTIONS)(function)


def jit_inline(function: Callable[..., Any]) -> Any:
    """Compile `function` with forced LLVM inlining."""
    return numba.njit(forceinline=True, **_INTERNAL_OPTIONS)(function)


def jit_ir_inline(function: Callable[..., Any]) -> Any:
    """Compile `function` with Numba IR inlining, so that its body is typed as part of its caller."""
    return numba.njit(inline="always", **_INTERNAL_OPTIONS)(function)


jit_inline_view = jit_ir_inline  # for a function that returns an array view, which a compiled call cannot


@jit_inline
def synchronize_block() -> None:
    """Wait for all threads of the block. A no-op on a CPU."""


@jit_inline
def reduce_any(count: int) -> bool:
    """Return whether `count` is positive on any thread of the block."""
    return count > 0


@jit_inline
def append_item(items: Any, lengths: Any, list_index: int, item: int) -> None:
    """Append `item` to the block's list `items`, whose length is `lengths[list_index]`."""
    items[lengths[list_index]] = item
    lengths[list_index] += 1


@jit_inline
def reserve_items(lengths: Any, list_index: int, count: int) -> int:
    """Add `count` to the length of the block's list `list_index`, and return its previous length."""
    lengths[list_index] += count
    return lengths[list_index] - count


@intrinsic
def get_pointer(_: Any, array: Any, offset: Any) -> Any:
    """Return the address of item `offset` of a contiguous array.

    With one pointer and constant row offsets, LLVM can see that rows never overlap, and vectorises.
    """

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])

    return types.CPointer(array.dtype)(array, types.int64), generate_ir


@intrinsic
def float_to_bits(_: Any, value: Any) -> Any:
    """Reinterpret a float64 as int64. This preserves the order of positive floats, and `max` vectorises."""

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], ir.IntType(64))

    return types.int64(types.float64), generate_ir


@intrinsic
def bits_to_float(_: Any, value: Any) -> Any:
    """Reinterpret an int64 as float64."""

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], ir.DoubleType())

    return types.float64(types.int64), generate_ir


@intrinsic
def atomic_fetch_add(_: Any, counter: Any, amount: Any) -> Any:
    """Add `amount` once per block to the int64 at the pointer `counter`, and return its previous value."""

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.atomic_rmw("add", *arguments, "monotonic")

    return types.int64(counter, types.int64), generate_ir


@intrinsic
def prefetch_item(_: Any, source: Any, offset: Any) -> Any:
    """Prefetch `source[offset]` into the L2 cache. Any address is safe."""

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        int32 = ir.IntType(32)
        byte_pointer_type = ir.IntType(8).as_pointer()
        llvm_type = ir.FunctionType(ir.VoidType(), [byte_pointer_type, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, llvm_type, "llvm.prefetch.p0")
        byte_pointer = builder.bitcast(builder.gep(arguments[0], [arguments[1]]), byte_pointer_type)
        builder.call(function, [byte_pointer, int32(0), int32(2), int32(1)])
        return context.get_dummy_value()

    return types.void(source, types.int64), generate_ir


@intrinsic
def transpose_4x4(
    _: Any,
    destination: Any,
    destination_start: Any,
    destination_step: Any,
    source: Any,
    start: Any,
    step: Any,
) -> Any:
    """Copy a transposed 4 x 4 block with vector instructions.

    `destination[destination_start + a * destination_step + b] = source[start + b * step + a]`. Either
    pointer may be to int32 instead of float64.
    """

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source_type, destination_type = (
            ir.VectorType(context.get_data_type(operand.dtype), 4) for operand in (source, destination)
        )

        def get_row_pointer(matrix: Any, index: int, llvm_type: Any) -> Any:
            base, first, stride = matrix
            offset = builder.add(first, builder.mul(stride, first.type(index)))
            return builder.bitcast(builder.gep(base, [offset]), llvm_type.as_pointer())

        def shuffle_vectors(a: Any, b: Any, *order: int) -> Any:
            return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(ir.IntType(32), 4), order))

        rows = [
            builder.load(get_row_pointer(arguments[3:], index, source_type), typ=source_type, align=4)
            for index in range(4)
        ]
        for index in range(4):
            odd = index % 2
            half = index // 2 * 2
            low, high = (
                shuffle_vectors(*pair, odd, odd + 4, odd + 2, odd + 6) for pair in (rows[:2], rows[2:])
            )
            column = shuffle_vectors(low, high, half, half + 1, half + 4, half + 5)
            if source_type != destination_type:
                column = (builder.sitofp if destination.dtype == types.float64 else builder.fptosi)(
                    column, destination_type
                )
            builder.store(column, get_row_pointer(arguments[:3], index, destination_type), align=4)
        return context.get_dummy_value()

    return types.void(destination, types.int64, types.int64, source, types.int64, types.int64), generate_ir
