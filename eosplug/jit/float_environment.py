"""Running arithmetic without disturbing a host's floating-point traps and sticky flags.

    environment = allocate_environment()
    mask_exceptions(environment)
    ...
    restore_environment(environment)

LLVM orders only memory accesses and calls against these. So the code between them must read its
inputs from memory and write its results to memory, or be a function that is never inlined.
"""

import platform
from typing import Any

from llvmlite import ir
from numba import types

from eosplug.jit.intrinsics import emit_call, intrinsic

ENVIRONMENT_WORDS = 16  # of 64 bits: enough for the fenv_t of any C library
# On x86-64 the kernels use no x87 instruction, and <fenv.h> would spend 200 ns on that unit's state.
USES_MXCSR = platform.machine().lower() in ("x86_64", "amd64")
_MXCSR_MASKS = 0x1F80  # the mask bits of all six exceptions
_INT32 = ir.IntType(32)
_INT64 = ir.IntType(64)


def _emit_compiler_barrier(builder: Any) -> None:
    builder.fence("seq_cst", "singlethread")


@intrinsic
def allocate_environment(_: Any) -> Any:
    """Allocate `ENVIRONMENT_WORDS` words on the caller's stack, and return a pointer to them."""

    def generate_code(context: Any, builder: Any, *_: Any) -> Any:
        with builder.goto_entry_block():
            return builder.alloca(_INT64, size=ENVIRONMENT_WORDS)

    return types.CPointer(types.int64)(), generate_code


@intrinsic
def mask_exceptions(_: Any, environment: Any) -> Any:
    """Save the thread's trap mask and flags in `environment`, and disable every trap."""

    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        if USES_MXCSR:
            saved = builder.bitcast(arguments[0], _INT32.as_pointer())
            emit_call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), saved)
            current = builder.load(saved)
            masked = builder.or_(current, _INT32(_MXCSR_MASKS))
            with builder.if_then(builder.icmp_unsigned("!=", masked, current)):
                scratch = builder.gep(saved, [_INT32(1)])
                builder.store(masked, scratch)
                emit_call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), scratch)
        else:
            emit_call(builder, "feholdexcept", _INT32, arguments[0])
        _emit_compiler_barrier(builder)
        return context.get_dummy_value()

    return types.void(environment), generate_code


@intrinsic
def restore_environment(_: Any, environment: Any) -> Any:
    """Restore what `mask_exceptions` saved, which discards the flags raised since."""

    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        _emit_compiler_barrier(builder)
        if USES_MXCSR:
            saved = builder.bitcast(arguments[0], _INT32.as_pointer())
            emit_call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), saved)
        else:
            emit_call(builder, "fesetenv", _INT32, arguments[0])
        return context.get_dummy_value()

    return types.void(environment), generate_code
