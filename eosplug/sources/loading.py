"""From a name or a path to a closure."""

import importlib.metadata
import logging
import os
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from threadpoolctl import threadpool_limits

from eosplug.core import catalog
from eosplug.core.atomic_write import PathLike
from eosplug.core.closure import Closure
from eosplug.core.errors import EosError, make_unknown_name_error
from eosplug.core.material import Material
from eosplug.core.units import REDUCED, get_unit_system
from eosplug.progress import log_progress
from eosplug.sources.cache import load_or_build_table
from eosplug.table import file
from eosplug.table.eos import Eos

if TYPE_CHECKING:
    from eosplug.raw.table import RawTable

_MIN_LOGGED_NODE_COUNT = 500  # a smaller import takes about a second
_THREAD_LIMIT_LOCK = threading.RLock()  # the limit is global, so overlapping ones would restore a wrong count


@overload
def load(
    source: PathLike | Material,
    units: str | None = None,
    material: int | str | None = None,
    *,
    raw: Literal[True],
) -> "RawTable": ...
@overload
def load(
    source: Eos, units: str | None = None, material: int | str | None = None, raw: Literal[False] = False
) -> Eos: ...
@overload
def load(
    source: PathLike | Material,
    units: str | None = None,
    material: int | str | None = None,
    raw: bool = False,
) -> Closure: ...
def load(
    source: PathLike | Material,
    units: str | None = None,
    material: int | str | None = None,
    raw: bool = False,
) -> Closure:
    """Load a closure. A conversion to a table is done once and cached on disk.

    Args:
        source: A built-in name, an analytic spec, a material, or a table or model file in any known format.
        units: "sesame" (the default), "si" or "cgs".
        material: The id or name of one material in a library file.
        raw: Interpolate the values of another code's table as its host would, with no conversion.

    Returns:
        A `RawTable` if `raw`, an `OnnxClosure` for an ONNX graph, and an `Eos` for any other name, file or
        model. A closure keeps its type.

    Raises:
        EosError: If `source` is unknown or unreadable, or does not convert to `units`, or if `raw` is set
            and `source` is not another code's table.
    """
    system = None if units is None else get_unit_system(units)
    closure = _load_raw_table(source, material) if raw else _load_closure(source, material)
    if system is closure.units or (system is None and closure.units is REDUCED):
        return closure
    return closure.in_units(system.name if system else "sesame")


def is_foreign_table(source: object, material: int | str | None = None) -> bool:
    """Whether `load` would import `source` as another code's table. Raises EosError if it is unreadable."""
    if not isinstance(source, str | os.PathLike):
        return False
    if catalog.is_model_file(source) or catalog.is_model_source(source):
        return False

    from eosplug import formats

    path = formats.parse_source_path(source, material)[0]
    first_bytes = _read_first_bytes(path)
    return not (_is_eos_file(path, first_bytes) or catalog.is_graph_file(path))


def _is_eos_file(path: Path, first_bytes: bytes) -> bool:
    return first_bytes == file.MAGIC or path.suffix.lower() == ".eos"


def _load_raw_table(source: PathLike | Material, material: int | str | None) -> Closure:
    from eosplug import formats
    from eosplug.raw.table import RawTable

    if isinstance(source, RawTable):
        return source
    if isinstance(source, Material) or not is_foreign_table(source, material):
        name = source.name if isinstance(source, Material) else source
        raise EosError(
            f"`raw` needs a table file of another code, such as SESAME, SWIFT or CSV, and {name} is not one."
        )
    return RawTable(formats.read(source, material))


def _load_closure(source: PathLike | Material, material: int | str | None) -> Closure:
    if isinstance(source, Closure):
        return source
    if isinstance(source, Material):
        return _tabulate_model(source)
    if not isinstance(source, str | os.PathLike):
        raise EosError(f"A source is a name, a path or a model, not {source!r}.")
    if catalog.is_model_file(source):
        path = Path(source)
        return load_or_build_table(
            lambda: _tabulate_model_file(path), "model", [path], _has_only_builtin_classes
        )
    if catalog.is_model_source(source):
        return load_or_build_table(lambda: _tabulate_spec(str(source)), build_spec_label(str(source)))

    from eosplug import formats

    path, material = formats.parse_source_path(source, material)
    first_bytes = _read_first_bytes(path)
    if _is_eos_file(path, first_bytes):
        return Eos.read(path)
    if catalog.is_graph_file(path):
        from eosplug.sources.onnx_closure import OnnxClosure

        return OnnxClosure(path)
    return _load_foreign_table(path, material)


def _load_foreign_table(path: Path, material: int | str | None) -> Eos:
    """Import another code's table. A cache hit logs the same messages as the conversion did."""
    from eosplug import formats

    is_cached = True

    def import_table() -> Eos:
        nonlocal is_cached
        is_cached = False
        return _import_table(path, material)

    label = f"{path.resolve().parent.name}/{path.name}#{material}"  # a table may be named after its directory
    eos = load_or_build_table(import_table, label, formats.list_input_files(path))
    report = eos.info["import"]
    for message in (*(report["messages"] if is_cached else ()), report["summary"]):
        logging.getLogger("eosplug").warning("%s: %s", path.name, message)
    return eos


def _read_first_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            return stream.read(len(file.MAGIC))
    except OSError as error:
        if isinstance(error, FileNotFoundError) and str(path) == path.stem:
            raise make_unknown_name_error(
                "material or file", str(path), catalog.BUILT_IN + catalog.ANALYTIC
            ) from None
        raise EosError(f"Cannot read {path}: {error.strerror}.") from error


def build_spec_label(source: str) -> str:
    """The cache label of a spec. That of a CoolProp fluid includes CoolProp's version."""
    label = repr(catalog.parse_spec(source))
    if catalog.get_coolprop_fluid(source) is None:
        return label
    return label + repr([package.version for package in importlib.metadata.distributions(name="CoolProp")])


def _tabulate_spec(source: str) -> Eos:
    if spec := catalog.parse_spec(source):
        log_progress(f"Building the table of {spec[0]}, to be cached.")
    importlib.import_module("eosplug.tabulation.from_model")  # the limit applies only to loaded libraries
    # A formula's arrays are too small for thread pools, whose spinning can quadruple the time on a busy host.
    with _THREAD_LIMIT_LOCK, threadpool_limits(1):
        return _tabulate_model(source)


def _tabulate_model_file(path: Path) -> Eos:
    log_progress(f"Building the table of {path.name}.")
    return _tabulate_model(path)


def _tabulate_model(source: Any) -> Eos:
    from eosplug.models import load_model
    from eosplug.tabulation.from_model import tabulate

    return tabulate(load_model(source))


def _has_only_builtin_classes() -> bool:
    """Whether no user class is registered. The cache key does not cover the code of such a class."""
    from eosplug.models import storage

    return all(map(storage.is_builtin_class, storage.get_registered_classes()))


def _import_table(path: Path, material: int | str | None) -> Eos:
    from eosplug import formats
    from eosplug.tabulation.grid_import import convert_grid_to_table

    grid = formats.read(path, material)
    if grid.pressure.size >= _MIN_LOGGED_NODE_COUNT:
        log_progress(f"Importing the {grid.pressure.size:,} nodes of {path.name}, to be cached.")
    return convert_grid_to_table(grid)
