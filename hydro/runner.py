"""Running a case from start to end."""

import dataclasses
import importlib
import math
import sys
import threading
from collections.abc import Collection, Generator, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from eosplug.core.atomic_write import PathLike
from eosplug.core.errors import EosError
from eosplug.core.state import Array
from eosplug.core.units import get_unit_system
from eosplug.jit.numba_compat import get_thread_count
from eosplug.labels import escape_unprintable
from eosplug.sources.parallel_builds import build_missing_tables
from hydro.case.case_file import read_case
from hydro.case.definition import Case
from hydro.diagnostics import counter_notes, summary, xt_history
from hydro.diagnostics.growth import GrowthHistory, measure_interface
from hydro.diagnostics.tracer_history import build_tracer_histories, pack_samples, pad_samples
from hydro.output.fingerprint import compute_fingerprint
from hydro.output.result import Result
from hydro.output.run_output import XT_DIAGRAM, RunOutput, list_result_names, open_run_output
from hydro.parallel.communicator import Communicator, MpiComm, open_communicator
from hydro.simulation import Fields, Simulation, StepError, estimate_bytes_per_cell
from hydro.simulation.memory import check_memory, check_tracer_memory

PROGRESS_FORMAT = "{desc} {percentage:3.0f}%|{bar}| {elapsed} elapsed, {remaining} remaining"


def run(
    case: Case | PathLike,
    out: PathLike | None = None,
    restart: bool = False,
    progress: bool | None = None,
    threads: int | None = None,
    comm: MpiComm | None = None,
    device: str = "cpu",
) -> Result:
    """Run a case to its `end_time`.

    Args:
        case: A `Case`, or the path of a case file.
        out: The directory for results, snapshots and checkpoints. If None, nothing is written.
        restart: Whether to continue from the checkpoint in `out`, bit for bit as an uninterrupted run.
        progress: Whether to show a progress bar. By default it is shown only on a terminal.
        threads: The thread count per process. Defaults to Numba's setting, or to 1 on several ranks.
        comm: An mpi4py communicator, whose ranks share the mesh. All of them must make this call.
        device: "cpu" or "cuda".

    Returns:
        The final fields, the histories and the summary.

    Raises:
        EosError: If the case is invalid or exceeds the memory, a step fails, or `out` cannot be written.
    """
    if restart and out is None:
        raise EosError("A restart needs `out`, the directory that holds the checkpoint.")
    with open_communicator(comm) as communicator:
        source = case
        case = (
            source if isinstance(source, Case) else communicator.run_on_all_ranks(lambda: read_case(source))
        )
        _require_same_arguments(communicator, case, out, restart)
        local_fraction = communicator.compute_local_rank_fraction()
        communicator.run_on_all_ranks(lambda: check_case_memory(case, local_fraction))
        with (
            nullcontext()
            if out is None
            else open_run_output(Path(out), case, communicator, restart) as output
        ):
            runner = _Runner(case, output, threads, communicator, device)
            initial_fraction = runner.simulation.time / case.end_time
            with _create_progress_bar(
                case.title, initial_fraction, False if communicator.rank else progress
            ) as bar:
                for time_fraction in runner.iterate_steps():
                    bar.update(min(time_fraction, 1 - bar.n))
            return runner.finish_run()


def _require_same_arguments(
    communicator: Communicator, case: Case, out: PathLike | None, restart: bool
) -> None:
    """Raise if the ranks' arguments differ, since their blocks would form one wrong result."""
    if communicator.size == 1:
        return
    arguments = compute_fingerprint(case) | {
        "end_time": case.end_time,
        "[output]": case.output,
        "output directory": out and Path(out),
        "restart flag": restart,
    }
    root_arguments = communicator.broadcast(arguments)
    names = [name for name, value in arguments.items() if value != root_arguments[name]]

    def raise_if_different() -> None:
        if names:
            raise EosError(
                f"All {communicator.size} MPI ranks must run one case, but rank {communicator.rank} "
                f"differs from rank 0 in: {', '.join(names)}. Launch independent runs separately."
            )

    communicator.run_on_all_ranks(raise_if_different)


def run_many(
    cases: Sequence[Case], directories: Sequence[Path], progress: bool | None, threads: int | None
) -> Generator[Result | EosError, None, None]:
    """Run `cases` of one mesh size concurrently, as cores and memory allow, without checkpoints.

    Yields, in order, each run's result or the error that stopped it.
    """
    core_count = threads or get_thread_count()
    # Below two runs per core, oversubscription is faster than a second, partly idle round.
    worker_count = min(
        len(cases) if len(cases) < 2 * core_count else core_count, max(1, check_case_memory(cases[0]) // 2)
    )
    cancelled = threading.Event()
    progress_lock = threading.Lock()

    def run_case(case: Case, directory: Path) -> Result | EosError:
        case = dataclasses.replace(case)  # a copy, so that the tables that it loads are freed with it
        try:
            with open_run_output(directory, case, Communicator(), checkpoints=False) as output:
                runner = _Runner(case, output, max(1, core_count // worker_count), output.communicator)
                for time_fraction in runner.iterate_steps():
                    if cancelled.is_set():
                        raise CancelledError
                    with progress_lock:
                        bar.update(min(time_fraction / len(cases), 1 - bar.n))
                return runner.finish_run()
        except EosError as error:
            return EosError(str(error))  # without the traceback, which holds the simulation's arrays

    with (
        _create_progress_bar(f"{len(cases)} runs", 0.0, progress) as bar,
        ThreadPoolExecutor(worker_count) as pool,
    ):
        try:
            yield from pool.map(run_case, cases, directories)
        finally:
            cancelled.set()


def check_case_memory(case: Case, mesh_fraction: float = 1.0) -> int:
    """Return how many times `mesh_fraction` of the mesh and its output fit in memory. Raise if not once."""
    check_tracer_memory(len(case.tracers), case.output.tracer_samples)
    output_bytes_per_cell = 8 * (15 + case.mesh.dimension_count + len(case.materials))
    return check_memory(case.mesh, mesh_fraction * (estimate_bytes_per_cell(case) + output_bytes_per_cell))


def _create_progress_bar(title: str, initial_fraction: float, progress: bool | None) -> tqdm:
    disable = None if progress is None else not progress
    interval = 0.2 if sys.stderr.isatty() else 10.0  # a log file needs few lines
    return tqdm(
        desc=escape_unprintable(title),
        total=1,
        initial=initial_fraction,
        bar_format=PROGRESS_FORMAT,
        miniters=0,
        mininterval=interval,
        disable=disable,
    )


def _load_tables(case: Case, has_output: bool) -> None:
    """Load `case.closures`. While child processes build missing tables, import what draws the figures."""
    if "closures" not in vars(case):
        units = get_unit_system(case.units)
        with build_missing_tables(material.find_model_source(units) for material in case.materials.values()):
            if has_output and XT_DIAGRAM in list_result_names(case):
                importlib.import_module("hydro.output.history_figures")
        _ = case.closures


@dataclasses.dataclass
class _Records:
    """The histories of a run so far. The field names are dataset names in a checkpoint."""

    accounted: list[float]  # the initial conserved totals
    frame_times: list[float] = dataclasses.field(default_factory=list)
    interface: list[Any] = dataclasses.field(default_factory=list)  # at each frame
    sample_times: list[float] = dataclasses.field(default_factory=list)
    samples: list[Array] = dataclasses.field(default_factory=list)  # of the tracers
    profile_times: list[float] = dataclasses.field(default_factory=list)  # the rows of the x-t diagram
    profile_stresses: list[Any] = dataclasses.field(default_factory=list)
    profile_volumes: list[Any] = dataclasses.field(default_factory=list)
    peak_fractions: list[Any] = dataclasses.field(default_factory=list)  # of the surveys, by material


class _Runner:
    def __init__(
        self,
        case: Case,
        output: RunOutput | None,
        threads: int | None,
        communicator: Communicator,
        device: str = "cpu",
    ) -> None:
        # One rank tabulates, and the others read its cache.
        communicator.run_on_root(lambda: _load_tables(case, output is not None))
        communicator.run_on_all_ranks(lambda: case.closures)
        self.case = case
        self.communicator = communicator
        self.simulation = Simulation(case, threads, communicator.comm, device)
        self.output = output
        self._has_xt_diagram = output is not None and XT_DIAGRAM in list_result_names(case)
        self._profile_cells = xt_history.select_even_indices(case.mesh.cells[0], xt_history.MAX_COLUMN_COUNT)
        saved = output.start_output(self.simulation.block) if output else None
        self._restore_checkpoint(saved) if saved else self._start_records()
        self._sample_profile()

    def _start_records(self) -> None:
        self.records = _Records(list(summary.compute_conserved_totals(self.simulation)))
        self.communicator.run_on_root(
            lambda: summary.warn_about_initial_state(self.case, self.records.accounted)
        )
        self._sample_tracers()
        self._record_frame()

    def _restore_checkpoint(self, saved: Any) -> None:
        self.simulation.restore_state(saved["simulation"])
        records = _Records(**{name: list(values) for name, values in saved["records"].items()})
        records.samples = [pad_samples(self.case, sample) for sample in records.samples]
        # A later `end_time` widens the intervals of the x-t diagram.
        rows = xt_history.select_distinct_rows(records.profile_times, self.case.end_time)
        for values in (records.profile_times, records.profile_stresses, records.profile_volumes):
            values[:] = [values[row] for row in rows]
        self.records = records

    def iterate_steps(self) -> Iterator[float]:
        """Advance to `end_time`, yielding each step's fraction of it.

        Steps end on the frame times whether or not files are written, so the result is the same.
        """
        simulation = self.simulation
        end = self.case.end_time
        frame_times = np.linspace(0, end, self.case.output.frames + 1)
        for stop in frame_times[frame_times > simulation.time].tolist():
            while (previous_time := simulation.time) < stop:
                self._take_step(stop)
                self._sample_tracers()
                self._sample_profile()
                if counter_notes.is_survey_due(simulation.steps):
                    self._survey_flags()
                if simulation.time >= stop:
                    self._record_frame()
                output = self.output
                if output and output.checkpoints and (output.is_checkpoint_due() or simulation.time >= end):
                    output.write_checkpoint(simulation.get_state(), vars(self.records))
                yield (simulation.time - previous_time) / end

    def _take_step(self, stop: float) -> None:
        try:
            self.simulation.take_step(stop)
        except StepError as error:
            if self.output is None:
                raise
            path = self.output.write_failed_state(
                self.collect_fields(), self.simulation.time, self.simulation.steps
            )
            raise StepError(f"{error} The last good state is in {path}.") from error

    def _is_sample_due(self, times: list[float], interval_count: int) -> bool:
        """Whether this step is the last, or the first in one of `interval_count` intervals of the run."""
        if not times:
            return True
        now = self.simulation.time
        end = self.case.end_time
        rate = interval_count / end
        return now >= end > times[-1] or math.floor(now * rate) > math.floor(times[-1] * rate)

    def _sample_tracers(self) -> None:
        records = self.records
        if self.case.tracers and self._is_sample_due(records.sample_times, self.case.output.tracer_samples):
            records.sample_times.append(self.simulation.time)
            records.samples.append(pack_samples(self.simulation.sample_tracers()))

    def _sample_profile(self) -> None:
        records = self.records
        if self._has_xt_diagram and self._is_sample_due(records.profile_times, xt_history.MAX_ROW_COUNT):
            stress, volumes = xt_history.encode_profile(self.simulation.sample_profile(self._profile_cells))
            records.profile_times.append(self.simulation.time)
            records.profile_stresses.append(stress)
            records.profile_volumes.append(volumes)

    def _survey_flags(self) -> None:
        fractions = counter_notes.survey_fractions(self.simulation)
        self.records.peak_fractions = list(np.maximum(fractions, self.records.peak_fractions or 0.0))

    def _record_frame(self) -> None:
        growth = self.case.growth
        records = self.records
        names = self.case.output.fields if self.output else ()
        fields = self.collect_fields(names) if growth or self.output else {}
        if growth:
            fractions = [fields[f"volume_fraction/{name}"] for name in growth.between]
            records.interface.append(
                measure_interface(
                    self.case.mesh, self.simulation.block, growth.axis, fractions, self.communicator
                )
            )
        if self.output:
            self.output.write_frame(fields, self.simulation.time)
        records.frame_times.append(self.simulation.time)

    def collect_fields(self, names: Collection[str] = Fields._fields) -> dict[str, Array]:
        """Return the current fields, under their names in final.h5. Only `names` are required."""
        fields = self.simulation.extract_fields(names)._asdict()
        fractions = zip(self.case.materials, fields.pop("volume_fraction"), strict=True)
        fields |= {f"volume_fraction/{name}": values for name, values in fractions}
        fields |= {f"stress/{name}": values for name, values in fields.pop("stress").items()}
        return {name: values for name, values in fields.items() if values is not None}

    def finish_run(self) -> Result:
        case = self.case
        simulation = self.simulation
        records = self.records
        fields = self.collect_fields()
        tracers = build_tracer_histories(case, np.array(records.sample_times), np.array(records.samples))
        frame_times = np.array(records.frame_times)
        growth = GrowthHistory(frame_times, *np.transpose(records.interface)) if case.growth else None
        conserved_totals = np.array(records.accounted), summary.compute_conserved_totals(simulation)
        energy_scale = sum(
            self.communicator.allgather(
                summary.compute_energy_scale(fields, case.mesh.compute_volumes(simulation.block))
            )
        )
        self._survey_flags()
        masses = simulation.compute_phase_masses()
        counters = simulation.counters
        report = {
            "version": summary.VERSION,
            "title": case.title,
            "units": case.labels | {"mass": summary.format_mass_unit(case)},
            "mesh": dataclasses.asdict(case.mesh),
            "time": simulation.time,
            "steps": simulation.steps,
            "conservation_errors": summary.compute_conservation_errors(case, *conserved_totals, energy_scale),
            "counters": {name: int(count) for name, count in counters.items()},
            "counter_notes": counter_notes.build_counter_notes(
                case, counters, simulation.steps, np.array(records.peak_fractions), masses
            ),
            "masses": summary.summarize_masses(case, masses),
            "tracer_phases": {tracer.name: tracer.phases for tracer in tracers},
        } | ({"growth": growth.build_summary()} if growth else {})
        profiles = records.profile_times, records.profile_stresses, records.profile_volumes
        result = Result(
            case=case, time=simulation.time, steps=simulation.steps,
            centers=case.mesh.compute_centers(simulation.block),
            **{name: fields[name] for name in ("rho", "pressure", "temperature", "velocity")},
            volume_fraction={name: fields[f"volume_fraction/{name}"] for name in case.materials},
            fields=fields, tracers=tracers, growth=growth, summary=report, frame_times=frame_times,
            frames=self.output.frames if self.output else None,
            xt_history=xt_history.build_xt_history(case, *profiles) if self._has_xt_diagram else None,
        )  # fmt: skip
        if self.output:
            self.output.write_results(result)
        return result
