"""Fit one network to each phase of a table."""

import numpy as np

from eosplug.core.errors import EosError
from eosplug.fitting.arguments import MAX_SEED, MaterialSource, validate_integer
from eosplug.fitting.results import PhaseCorrected, is_stable
from eosplug.fitting.samples import Range, find_common_box
from eosplug.fitting.tables.constraints import Collocation
from eosplug.fitting.tables.data import TableData
from eosplug.fitting.tables.network import PhaseNetwork
from eosplug.fitting.tables.report import build_table_report
from eosplug.fitting.tables.segmentation import segment_grid
from eosplug.fitting.tables.sources import read_nodes
from eosplug.fitting.tables.training import PhaseTrainer
from eosplug.models.table_model import TableModel
from eosplug.progress import log_progress
from eosplug.sources.loading import load
from eosplug.table.eos import Eos
from eosplug.tabulation.grid_import.cleaning import clean_grid

_MAX_VERIFICATION_COUNT = 3


def fit_table(
    source: MaterialSource, rho: Range | None = None, temperature: Range | None = None, *, seed: int = 0
) -> PhaseCorrected:
    """Learn one small network for each phase of a table, with the equilibrium between them.

    Args:
        source: The path of a table file in any known format, with or without phase labels. A built-in name,
            a model or a loaded table is sampled on a grid.
        rho: The minimum and maximum density of the result (g/cm^3). The default is the table's range.
        temperature: The minimum and maximum temperature of the result (K), likewise.
        seed: The seed of the initial weights, the batches and the held-out nodes, from 0 to 2**32.

    Returns:
        A stable model, whose `branches` are the networks. Its `report` has the errors at held-out nodes.

    Raises:
        EosError: If an argument is invalid, the range holds too few nodes, or no stable model fits them.
    """
    validate_integer("seed", seed, 0, MAX_SEED)
    table = source.table if isinstance(source, TableModel) else load(source)
    if not isinstance(table, Eos):
        raise EosError(f"{table.name} has no free energy to fit. Give a table, or the path of its file.")
    return fit_loaded_table(source, table, rho, temperature, seed)


def fit_loaded_table(
    source: MaterialSource, table: Eos, rho: Range | None, temperature: Range | None, seed: int
) -> PhaseCorrected:
    """As `fit_table`, where `table` is the result of loading `source`."""
    box = find_common_box(table, rho=rho, temperature=temperature)
    rng = np.random.default_rng(seed)
    clean = clean_grid(read_nodes(source, table, box))
    data = TableData.select_nodes(clean, segment_grid(clean), table, box, rng)
    collocation = Collocation(data, rng)
    trainers = {index: PhaseTrainer(data, collocation, index, rng) for index in data.fitted_phases}
    networks: dict[int, PhaseNetwork] = {}
    for number, (index, trainer) in enumerate(trainers.items(), 1):
        log_progress(
            f"Training the network of {table.name}'s phase {data.segmentation.names[index]!r} "
            f"({number} of {len(trainers)}), which has {data.select_phase_nodes(index).sum():,} nodes."
        )
        trainer.set_constraints(collocation, networks)
        trainer.train_network()
        networks[index] = trainer.network
    for _ in range(_MAX_VERIFICATION_COUNT):
        log_progress("Verifying that the networks are stable.")
        # New points test the bounds between those that training saw.
        collocation = Collocation(data, rng)
        for index, trainer in reversed(trainers.items()):
            trainer.set_constraints(collocation, networks)
            trainer.repair_violations()
            networks[index] = trainer.network
        model = _assemble_model(data, networks)
        if is_stable(model):
            counts = {
                data.segmentation.names[index]: len(networks[index].weights) for index in sorted(networks)
            }
            model.report = build_table_report(model, data, counts, seed)
            return model
    raise EosError(
        f"No stable model of {table.name} was found over rho={box.rho} and temperature={box.temperature}. "
        "Run `eosplug check` to see where the table breaks the first law, and narrow `rho` or `temperature`."
    )


def _assemble_model(data: TableData, networks: dict[int, PhaseNetwork]) -> PhaseCorrected:
    order = sorted(networks, key=lambda index: (index == data.fluid_index, index))
    return PhaseCorrected(
        name=f"{data.reference.name} (neural)",
        branches={data.segmentation.names[index]: networks[index] for index in order},
        rho=data.box.rho,
        temperature=data.box.temperature,
        cavitation_density=data.tension_density,
        constants=data.reference.constants,
        units=data.reference.units.name,
    )
