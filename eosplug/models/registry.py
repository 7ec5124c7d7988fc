"""Models by name, by spec or from a file."""

import functools
import importlib
import inspect
import os
import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from eosplug.core import catalog
from eosplug.core.atomic_write import PathLike
from eosplug.core.built_ins import BUILT_INS, METAL_TIER, SOLID_TIER
from eosplug.core.errors import EosError, make_unknown_name_error
from eosplug.core.protocols import GraphClosure
from eosplug.models import storage
from eosplug.models.analytic import FORMS
from eosplug.models.model import Model

_NON_NUMERIC_PARAMETERS = ("weights", "potential")
# Models of higher layers, imported on demand. Each module has a function with the model's name.
_FACTORY_MODULES = {"mie": "eosplug.fluids.mie_fluid", "coolprop": "eosplug.fluids.coolprop_fluid"}
_GRAPH_MODULE = "eosplug.sources.onnx_model"


def load_model(source: PathLike | Model | GraphClosure) -> Model:
    """Load a free-energy model.

    Args:
        source: A built-in name, a spec such as "stiffened-gas(gamma=4.4, p_inf=0.6)" in SESAME units, the
            path of a model file or an ONNX graph, or a loaded graph. A `Model` is returned unchanged.

    Raises:
        EosError: If the name or a parameter is unknown or invalid, or the file is not a valid model file.
    """
    if isinstance(source, Model):
        return source
    if not isinstance(source, str | os.PathLike | GraphClosure):
        raise EosError(f"A model's source is a name, a path or a model, not {source!r}.")
    spec = catalog.parse_spec(source) if isinstance(source, str) else None
    if spec and spec[0] in catalog.BUILT_IN + catalog.ANALYTIC:
        return _build_from_spec(*spec)
    if spec and (fluid := catalog.get_coolprop_fluid(str(source))) is not None:
        factory = functools.partial(_get_factory("coolprop"), fluid)
        return _call_factory(factory, "coolprop", spec[1])
    if isinstance(source, GraphClosure) or catalog.is_graph_file(source):
        return importlib.import_module(_GRAPH_MODULE).load_graph_model(source)
    if catalog.is_model_file(source):
        stored = storage.read_model(source)
        if not isinstance(stored, Model):
            raise EosError(f"The model file {source} holds a {type(stored).__name__}, not a model.")
        return stored
    if Path(source).exists():
        raise EosError(f"{source} is not a model file. For a table, use eosplug.load.")
    if spec:
        raise make_unknown_name_error("model", spec[0], catalog.BUILT_IN + catalog.ANALYTIC)
    raise EosError(
        f"There is no model file {source}, and it is not a built-in name or name(key=number, ...)."
    )


def _is_data_block(name: str) -> bool:
    """Whether `name` is a built-in whose factory serves a whole data file."""
    return name in BUILT_INS and BUILT_INS[name].tier in (METAL_TIER, SOLID_TIER)


def _get_factory(name: str) -> Callable[..., Model]:
    if name in BUILT_INS:
        factory = pkgutil.resolve_name(BUILT_INS[name].factory)
        return functools.partial(factory, name) if _is_data_block(name) else factory
    if name in _FACTORY_MODULES:
        return getattr(importlib.import_module(_FACTORY_MODULES[name]), name)
    return FORMS[name]


def _build_from_spec(name: str, arguments: dict[str, float]) -> Model:
    factory = _get_factory(name)
    if _is_data_block(name):
        model: Any = factory()
        return model.with_parameters(arguments) if arguments else model
    return _call_factory(factory, name, arguments)


def _call_factory(factory: Callable[..., Model], name: str, arguments: dict[str, float]) -> Model:
    accepted = {
        key: parameter
        for key, parameter in inspect.signature(factory).parameters.items()
        if key not in _NON_NUMERIC_PARAMETERS
    }
    if arguments and not accepted:
        raise EosError(f"{name} takes no parameters, but got {', '.join(arguments)}.")
    for key in arguments.keys() - accepted.keys():
        raise make_unknown_name_error(f"{name} parameter", key, accepted)
    missing = [
        key
        for key, parameter in accepted.items()
        if parameter.default is parameter.empty and key not in arguments
    ]
    if missing:
        raise EosError(f"{name} also needs {', '.join(missing)}, as in {name}({missing[0]}=...).")
    return factory(**arguments)
