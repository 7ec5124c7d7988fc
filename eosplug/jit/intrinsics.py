"""Scalar LLVM intrinsics: raw pointers, stack allocation, prefetching and inlining control."""

from typing import Any

from llvmlite import ir
from numba import extending, types

from eosplug.jit.numba_compat import cgutils

_INT32 = ir.IntType(32)
_INT64 = ir.IntType(64)
intrinsic: Any = extending.intrinsic  # its own annotations count the typing context as an argument


def emit_call(builder: Any, name: str, return_type: Any, *arguments: Any) -> Any:
    """Emit a call to the external function or LLVM intrinsic `name`, declaring it if necessary."""
    function_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments)


@intrinsic
def count_trailing_zeros(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, arguments: builder.cttz(
        arguments[0], cgutils.true_bit
    )


@intrinsic
def offset_pointer(_: Any, pointer: Any, count: Any) -> Any:
    """Return the address of `pointer[count]`."""
    return pointer(pointer, types.int64), lambda _, builder, __, arguments: builder.gep(
        arguments[0], [arguments[1]]
    )


@intrinsic
def cast_pointer(_: Any, pointer: Any, start: Any, dtype: Any) -> Any:
    """Return the address of `pointer[start]`, as a pointer to the NumPy type `dtype`."""
    result = types.CPointer(dtype.instance_type)

    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.bitcast(builder.gep(arguments[0], [arguments[1]]), context.get_value_type(result))

    return result(pointer, types.int64, dtype), generate_code


@intrinsic(prefer_literal=True)
def allocate_on_stack(_: Any, prototype: Any, count: Any) -> Any:
    """Allocate `count` values of `prototype`'s type on the caller's stack, and return a pointer to them."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def generate_code(context: Any, builder: Any, *_: Any) -> Any:
        with builder.goto_entry_block():
            return builder.alloca(context.get_data_type(prototype), size=count.literal_value)

    return types.CPointer(prototype)(prototype, count), generate_code


@intrinsic
def mark_noinline(_: Any) -> Any:
    """Mark the calling function `noinline`, so that it adds no register pressure to its callers' loops."""

    def generate_code(context: Any, builder: Any, *_: Any) -> Any:
        builder.function.attributes.add("noinline")
        return context.get_dummy_value()

    return types.void(), generate_code


@intrinsic
def get_data_pointer(_: Any, array: Any) -> Any:
    """Return a contiguous array's data pointer, with no reference count. The caller keeps the array alive."""
    if not isinstance(array, types.Array) or array.layout != "C":
        return None

    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return types.CPointer(array.dtype)(array), generate_code


@intrinsic
def prefetch_lines(_: Any, pointer: Any, start: Any, indices: Any) -> Any:
    """Prefetch the cache line of `pointer[start + i]` for each i in `indices`. Any address is safe."""

    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        base = builder.gep(arguments[0], [arguments[1]])
        for index in cgutils.unpack_tuple(builder, arguments[2]):
            address = builder.gep(base, [builder.zext(index, _INT64)])
            # The arguments mean: for reading, highest temporal locality, data cache.
            emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT32(0), _INT32(3), _INT32(1))
        return context.get_dummy_value()

    return types.void(pointer, types.int64, indices), generate_code
