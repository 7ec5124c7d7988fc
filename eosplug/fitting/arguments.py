"""Convert and validate the arguments that the fitting functions share."""

import os
from numbers import Integral

from eosplug.core import catalog
from eosplug.core.atomic_write import PathLike
from eosplug.core.errors import EosError
from eosplug.core.material import Material
from eosplug.core.protocols import GraphClosure
from eosplug.fitting.methods import MAX_SEED as MAX_SEED
from eosplug.models import Model, load_model
from eosplug.models.table_model import TableModel
from eosplug.sources.loading import load
from eosplug.table.eos import Eos

MaterialSource = PathLike | Material


def as_model(source: MaterialSource) -> Model:
    """Return `source` as a model, wrapping a table in a `TableModel`.

    Args:
        source: A catalog name, a file path, a model or a table.

    Raises:
        EosError: If `source` cannot be loaded or has no free energy.
    """
    if isinstance(source, Model):
        return source
    if isinstance(source, str | os.PathLike) and catalog.is_model_source(source):
        return load_model(source)
    table = load(source)
    if isinstance(table, GraphClosure):
        return load_model(table)
    if not isinstance(table, Eos):
        raise EosError(f"{table.name} has no free energy to correct. Give a model or a table.")
    return TableModel(table)


def validate_integer(name: str, value: int, low: int, high: int) -> None:
    """Raise `EosError` unless `value`, the argument `name`, is an integer from `low` to `high`."""
    if not (isinstance(value, Integral) and low <= value <= high):
        raise EosError(f"{name} must be a whole number from {low} to {high}, not {value!r}.")
