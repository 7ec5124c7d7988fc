"""A library with which C, C++ and Fortran codes evaluate a table, with no Python at run time."""

import functools
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from eosplug.core.atomic_write import write_atomically
from eosplug.core.errors import EosError, make_unknown_name_error
from eosplug.core.units import REDUCED
from eosplug.core.version import __version__
from eosplug.table.eos import Eos
from exporters.native.definitions import list_definitions
from exporters.native.kernels import PORTABLE_CPU, build_object_files
from exporters.tables.composition import compute_mean_atom

CPUS = ("portable", "native", "baseline")
SOURCE_DIRECTORY = Path(__file__).parent
_SHARED_LIBRARY = "libeosplug.dylib" if sys.platform == "darwin" else "libeosplug.so"


def export_native(eos: Eos, table_path: Path, cpu: str = "portable", formula: str | None = None) -> list[str]:
    """Write a table, and the libraries, interfaces and build files that evaluate it.

    Args:
        eos: The table, in the units that the host will use.
        table_path: The .eos file to write. The other files are written to its directory.
        cpu: "portable" (any with AVX2 or the equivalent), "native" (this machine's) or "baseline" (any).
        formula: The chemical formula, for the mean Z and A. By default they follow from the constants.

    Returns:
        Lines that report the table's name and units, and the target CPU.

    Raises:
        EosError: If `cpu` or `formula` is invalid, or the C compiler or archiver is missing or fails.
    """
    target = get_target_cpu(cpu)
    eos = add_mean_atom(eos, formula)
    with tempfile.TemporaryDirectory() as build_directory:
        for artifact in _build_library(Path(build_directory), cpu):
            with write_atomically(table_path.parent / artifact.name) as temporary:
                shutil.copy(artifact, temporary)
    eos.save(table_path)
    return [
        f"The table is {table_path.name}, in {eos.units.name} units.",
        f"The library's target CPU is {target}.",
    ]


def get_target_cpu(cpu: str) -> str:
    """Return LLVM's name for `cpu`, one of `CPUS`, or "native". Raises EosError for any other."""
    if cpu not in CPUS:
        raise make_unknown_name_error("cpu", cpu, CPUS)
    return {"portable": PORTABLE_CPU, "native": "native", "baseline": "generic"}[cpu]


def add_mean_atom(eos: Eos, formula: str | None = None) -> Eos:
    """Return `eos` with the mean Z and A that `eosplug_get_properties` reports, once it is saved.

    Args:
        eos: A table in any units.
        formula: The chemical formula. By default, Z and A follow from the table's constants.

    Raises:
        EosError: If `formula` is invalid.
    """
    if eos.units is REDUCED and formula is None:
        return eos
    source = eos if formula is not None else eos.in_units("sesame")
    return eos.copy_with_info(mean_atom=compute_mean_atom(source, formula))


def compile_objects(build_directory: Path, cpu: str = "portable") -> list[str]:
    """Compile the library's C sources and kernels, for linking with `-lm`.

    Args:
        build_directory: An existing directory for the object files.
        cpu: One of `CPUS`.

    Returns:
        The names of the position-independent object files in `build_directory`.

    Raises:
        EosError: If `cpu` is unknown, or the C compiler is missing or fails.
    """
    target = get_target_cpu(cpu)
    flags = tuple(f"-D{name}={value}" for name, value in list_definitions(target).items())
    objects = _compile_c_sources(flags, os.environ.get("CC")) | build_object_files(target)
    for name, code in objects.items():
        (build_directory / name).write_bytes(code)
    return list(objects)


@functools.cache
def _compile_c_sources(flags: tuple[str, ...], compiler: str | None) -> dict[str, bytes]:
    """Return the object file of each C source. `compiler` is $CC, which only keys the cache."""
    sources = sorted(SOURCE_DIRECTORY.glob("*.c"))
    with tempfile.TemporaryDirectory() as directory:
        run_tool("CC", "cc", ["-std=c11", "-O3", "-fPIC", *flags, "-c", *map(str, sources)], Path(directory))
        return {f"{source.stem}.o": Path(directory, f"{source.stem}.o").read_bytes() for source in sources}


def list_public_headers() -> list[Path]:
    """Return the C and C++ headers that a host includes."""
    headers = [*SOURCE_DIRECTORY.glob("*.h"), *SOURCE_DIRECTORY.glob("*.hpp")]
    return sorted(header for header in headers if header.name != "internal.h")


def get_linker_flags(library_name: str) -> str:
    """Return the compiler's option that gives a shared library the name `library_name`."""
    if sys.platform == "darwin":
        return f"-Wl,-install_name,@rpath/{library_name}"
    return f"-Wl,-z,defs,-soname,{library_name}"


def _build_library(build_directory: Path, cpu: str) -> list[Path]:
    """Compile and link in `build_directory`, and return the files to install."""
    objects = compile_objects(build_directory, cpu)
    linker_flags = get_linker_flags(_SHARED_LIBRARY)
    run_tool("CC", "cc", ["-shared", linker_flags, "-o", _SHARED_LIBRARY, *objects, "-lm"], build_directory)
    run_tool("AR", "ar", ["rcs", "libeosplug.a", *objects], build_directory)
    templates = sorted(SOURCE_DIRECTORY.glob("*.in"))
    for template in templates:
        text = template.read_text().replace("@VERSION@", __version__).replace("@SHARED@", _SHARED_LIBRARY)
        (build_directory / template.stem).write_text(text)
    generated_names = [_SHARED_LIBRARY, "libeosplug.a", *(template.stem for template in templates)]
    return [
        *(build_directory / name for name in generated_names),
        *list_public_headers(),
        SOURCE_DIRECTORY / "eosplug.f90",
    ]


def run_tool(variable: str, default: str, arguments: list[str], directory: Path) -> None:
    """Run the tool that the environment `variable` names, or else `default`, in `directory`."""
    command = shlex.split(os.environ.get(variable) or default)
    try:
        subprocess.run([*command, *arguments], cwd=directory, check=True, capture_output=True, text=True)
    except OSError as error:
        raise EosError(
            f"Cannot run {command[0]}: {error.strerror}. Install a C compiler, or set {variable}."
        ) from error
    except subprocess.CalledProcessError as error:
        raise EosError(
            f"{command[0]} could not build the library:\n{error.stderr.strip()[-1500:]}"
        ) from error
