"""Detecting a parallel launch from the environment, so that a serial run never initialises MPI."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from eosplug.core.errors import EosError
from hydro.parallel.communicator import get_mpi_vendor, get_world_communicator

# Set to the process count by Open MPI, by MVAPICH's mpirun_rsh, and by PMI servers: Hydra, gforker, Flux.
_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "PMI_SIZE")
# Launchers that export a rank but no total: the rank's variable, and that of the count on this node.
_RANK_VARIABLES = {
    "PMI_ID": "MPI_LOCALNRANKS",  # Hydra with -pmi-port
    "PALS_RANKID": "PALS_LOCAL_SIZE",  # HPE Cray PALS
    "ALPS_APP_PE": "",  # Cray aprun
    "PMIX_RANK": "",
}
_PREFIXES = ("OMPI_", "MV2_", "PMI_", "PMIX_", "PALS_", "ALPS_", "SLURM_")
_SLURM_MAX_NORMAL_STEP_ID = 0xFFFFFFF0  # slurm.h: the batch script and salloc's shell have larger ids


class Launch(NamedTuple):
    """The process count that `variable` implies. Unless `is_exact`, it is a lower bound."""

    variable: str
    size: int
    is_exact: bool


def detect_launch(environment: Mapping[str, str]) -> Launch | None:
    """Return the innermost launcher's claim, or None if no launcher started this process.

    Slurm comes last, because mpiexec starts its own daemons with srun and its ranks inherit their variables.
    """
    uses_pmi_port = "PMI_PORT" in environment and "PMI_ID" in environment  # then PMI_SIZE may be inherited
    for variable in _SIZE_VARIABLES:
        size = _parse_integer(environment, variable)
        if size is not None and not (variable == "PMI_SIZE" and uses_pmi_port):
            return Launch(variable, size, is_exact=True)
    slurm_step = _detect_slurm_step(environment)
    for variable, local_size_variable in _RANK_VARIABLES.items():
        rank = _parse_integer(environment, variable)
        if rank is None:
            continue
        if variable == "PMIX_RANK" and slurm_step and rank == _parse_integer(environment, "SLURM_PROCID"):
            return slurm_step  # srun --mpi=pmix
        local_size = _parse_integer(environment, local_size_variable) or 0
        if local_size > rank + 1:
            return Launch(local_size_variable, local_size, is_exact=False)
        return Launch(variable, rank + 1, is_exact=False)
    return slurm_step


def _detect_slurm_step(environment: Mapping[str, str]) -> Launch | None:
    """sbatch and salloc also set SLURM_NTASKS and SLURM_PROCID=0, but only srun starts a numbered step."""
    step_id = _parse_integer(environment, "SLURM_STEP_ID")
    if step_id is None:
        step_id = _parse_integer(environment, "SLURM_STEPID")
    if step_id is not None and not 0 <= step_id <= _SLURM_MAX_NORMAL_STEP_ID:
        return None
    if size := _parse_integer(environment, "SLURM_STEP_NUM_TASKS"):
        return Launch("SLURM_STEP_NUM_TASKS", size, is_exact=True)
    is_task = step_id is not None or _parse_integer(environment, "SLURM_PROCID")
    if is_task and (size := _parse_integer(environment, "SLURM_NTASKS")):
        return Launch("SLURM_NTASKS", size, is_exact=True)
    return None


def _parse_integer(environment: Mapping[str, str], variable: str) -> int | None:
    try:
        return int(environment[variable]) if environment.get(variable) else None
    except ValueError:
        raise EosError(f"{variable} must be an integer, not {environment[variable]!r}.") from None


def get_launched_world() -> Any:
    """Return MPI_COMM_WORLD if a launcher may have started several processes, and otherwise None."""
    launch = detect_launch(os.environ)
    if launch is None or (launch.is_exact and launch.size == 1):
        return None
    evidence = f"{launch.variable}={os.environ[launch.variable]}"
    try:
        world = get_world_communicator()
    except (ImportError, RuntimeError) as error:
        raise EosError(
            f"A parallel launch ({evidence}) needs `pip install 'eosplug[mpi]'`: {error}"
        ) from error
    if world.size < launch.size or (launch.is_exact and world.size != launch.size):
        raise EosError(
            f"The launcher started {'' if launch.is_exact else 'at least '}{launch.size} processes "
            f"({evidence}), but MPI_COMM_WORLD has size {world.size}: the launcher does not match mpi4py's "
            f"library, {get_mpi_vendor()}. Use that library's mpiexec, or pass srun the matching --mpi."
        )
    return world.comm


def remove_launcher_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """Return `environment` for a serial child process, which must not join its parent's launch."""
    return {name: value for name, value in environment.items() if not name.startswith(_PREFIXES)}
