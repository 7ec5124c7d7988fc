"""The model that a fit to experiments corrects, when its base is a table."""

from eosplug.core.errors import EosError
from eosplug.fitting.arguments import MaterialSource
from eosplug.fitting.tables.api import fit_loaded_table
from eosplug.models import Model
from eosplug.models.parametric import restore_closed_form
from eosplug.models.table_model import TableModel


def replace_table(source: MaterialSource, model: Model) -> tuple[Model, list[str]]:
    """Return a model with smooth branches in place of a table, and notes for the report.

    `model` is `source` as a model. Only branches let phase boundaries move, and give a small ONNX graph.
    """
    if not isinstance(model, TableModel):
        return model, []
    if model.table.has_formula:
        return restore_closed_form(model.table), []
    try:
        networks = fit_loaded_table(source, model.table, None, None, seed=0)
    except EosError as error:
        return model, [f"The table itself was corrected, since fit_table failed: {error}"]
    phases = ", ".join(networks.branches)
    return networks, [f"The base is one network for each phase of the table ({phases}), from fit_table."]
