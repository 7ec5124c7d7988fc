"""The table's Numba kernels as an object file that needs no Python."""

import contextlib
import functools
import hashlib
import platform
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba

from eosplug.core.atomic_write import write_atomically
from eosplug.core.errors import EosError
from eosplug.jit import decorators
from eosplug.jit.numba_compat import PRECOMPILED_DIRECTORY, announce_compilation, get_llvm_ir
from eosplug.jit.simd import SIMD_WIDTH
from eosplug.mixtures import newton
from eosplug.modifiers import formulae
from eosplug.sources import cache
from eosplug.table import layout
from exporters.native.entry_points import BATCH_KERNELS, CACHED_COMPILERS, SCALAR_KERNELS

AVX2 = "x86-64-v3"  # with FMA. Every 64-bit ARM has the equivalent.
PORTABLE_CPU = AVX2 if platform.machine().lower() in ("x86_64", "amd64") else "generic"
# Numba's wrapper takes the GIL only to report an exception, and these kernels raise none. With that call
# as a trap, LLVM drops all that follows it, and with it every Python symbol.
_GIL_TRAP_IR = """
declare void @llvm.trap()
define void @numba_gil_ensure(ptr %state) {
  call void @llvm.trap()
  unreachable
}
"""


def build_object_files(cpu: str) -> dict[str, bytes]:
    """Return object files for `cpu`, an LLVM CPU name or "native". They are cached until a source changes.

    "kernels.o" has every kernel. Beside portable x86 code, "wide.o" has the batch kernels for AVX-512.
    """
    cpu_name, features = (
        (llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()) if cpu == "native" else (cpu, "")
    )
    source_directories = (
        Path(layout.__file__).parent,
        Path(newton.__file__).parent,
        Path(formulae.__file__).parent,
        *decorators.SHARED_DIRECTORIES,
        Path(__file__).parent,
    )
    key = [
        *map(decorators.compute_source_digest, source_directories),
        numba.__version__,
        llvm.get_process_triple(),
        cpu_name,
        features,
        SIMD_WIDTH,
    ]
    subdirectory = Path("native", hashlib.sha256(repr(key).encode()).hexdigest())
    cache_directory = cache.get_cache_directory() / subdirectory
    for directory in (PRECOMPILED_DIRECTORY / subdirectory, cache_directory):
        with contextlib.suppress(OSError):
            return {
                file_name: (directory / file_name).read_bytes()
                for file_name in ("kernels.o", "wide.o")[: 1 + (cpu == AVX2)]
            }
    announce_compilation()
    batch_kernels, *remaining_modules = (
        _compile_llvm_module(symbol, *definition) for symbol, definition in BATCH_KERNELS.items()
    )
    for module in remaining_modules:
        batch_kernels.link_in(module)
    all_kernels = batch_kernels.clone()
    for symbol, (function, signature) in SCALAR_KERNELS.items():
        all_kernels.link_in(_compile_llvm_module(symbol, function, signature))
    objects = {"kernels.o": _emit_object(all_kernels, cpu_name, features)}
    if cpu == AVX2:
        for symbol in BATCH_KERNELS:
            batch_kernels.get_function(symbol).name = f"{symbol}_wide"
        objects["wide.o"] = _emit_object(batch_kernels, "x86-64-v4", "")
    for file_name, code in objects.items():
        with (
            contextlib.suppress(EosError),
            write_atomically(cache_directory / file_name) as temporary,
        ):  # the cache is optional
            temporary.write_bytes(code)
    return objects


def _emit_object(module: llvm.ModuleRef, cpu: str, features: str) -> bytes:
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=cpu, features=features, opt=3, reloc="pic", codemodel="small"
    )
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    builder.getModulePassManager().run(module, builder)
    return machine.emit_object(module)


@functools.cache
def _compile_kernel(function: Any, signature: Any) -> Any:
    """Compile once for all target CPUs."""
    if function in CACHED_COMPILERS:
        return CACHED_COMPILERS[function]()
    return decorators.compile_c_function(function, signature, cache=False)


def _compile_llvm_module(symbol: str, function: Any, signature: Any) -> llvm.ModuleRef:
    """Compile `function` as `symbol`. Other symbols are internal, so that LLVM drops the unused ones."""
    compiled = _compile_kernel(function, signature)
    module = llvm.parse_assembly(get_llvm_ir(compiled))
    module.link_in(llvm.parse_assembly(_GIL_TRAP_IR))
    for value in (*module.functions, *module.global_variables):
        if value.name == compiled.native_name:
            value.name = symbol
            value.linkage = "external"
            value.visibility = "hidden"
        elif not value.is_declaration:
            value.linkage = "internal"
    return module
