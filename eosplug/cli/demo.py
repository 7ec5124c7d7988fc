"""`eosplug demo`: reconstruct lead from a perturbed model, export it, simulate with it and compare."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import hydro
from eosplug.cli.compare import print_partial_comparison
from eosplug.core.atomic_write import write_atomically
from eosplug.core.errors import EosError, make_unknown_name_error
from eosplug.fitting.methods import MAX_SEED, METHODS
from exporters.targets import export
from hydro.comparison.driver import require_replaceable_outputs, run_comparison
from hydro.output.directory import OutputDirectory, lock_output_directory
from hydro.parallel.launchers import remove_launcher_variables
from hydro.runner import check_case_memory

if TYPE_CHECKING:
    from eosplug.core.closure import Closure
    from eosplug.models.model import Model

CASE_PATH = Path(__file__).with_name("demo.toml")
DEFAULT_METHODS = "phase,agc"
SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)
INTRODUCTION = (
    "Four tantalum shells fly outward through an irregular interface into lead and then copper, as in "
    "section 4 of Kevrekidis et al. (arXiv:2406.19957). The truth is the built-in lead. The perturbed "
    "lead has the paper's three wrong parameters. The percentages below are of its difference."
)
FLOOR_TABLE = "lead-floor.eos"
FLOOR_TOLERANCE = 5e-5
FLOOR_NOTE = (
    f"floor: the truth itself, tabulated to a tolerance of {FLOOR_TOLERANCE:g} and not the default. "
    "No correction can be expected to do better."
)
REFIT = "refit"
DESCRIPTIONS = METHODS | {REFIT: "no network, but a fit of the truth's own formula, which is the easy case"}
_TABLE_INPUT = "P, e, s, their derivatives and the phase label at random states of the true table"
_NETWORK_INPUTS = (
    f"the perturbed lead's phases as fixed functions, and {_TABLE_INPUT}. It saw none of the truth's "
    "parameters and adjusted none of the base's. The perturbation leaves hcp and bcc right, "
    "so they need no network"
)
INPUTS = dict.fromkeys(METHODS, _NETWORK_INPUTS) | {
    "gc": f"{_TABLE_INPUT}, and nothing of the perturbed lead but its range",
    REFIT: f"the formula that the perturbed lead shares with the truth, with every parameter free, "
    f"and {_TABLE_INPUT}",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=Path("demo"), metavar="DIR", help="default: demo")
    parser.add_argument(
        "--methods",
        default=DEFAULT_METHODS,
        help=f"some of {', '.join(DESCRIPTIONS)}, or all (default: %(default)s)",
    )
    parser.add_argument("--cells", type=int, metavar="N", help="cells along each axis")
    parser.add_argument("--seed", type=int, default=0, help="of the fits (default: %(default)s)")


def run_command(arguments: argparse.Namespace) -> None:
    methods = _parse_methods(arguments.methods)
    if not 0 <= arguments.seed <= MAX_SEED:
        raise EosError(f"--seed must be from 0 to {MAX_SEED}, not {arguments.seed}.")
    output_directory = arguments.out
    case = hydro.read_case(CASE_PATH)
    case = case if arguments.cells is None else case.with_cells(arguments.cells)
    check_case_memory(case)
    with lock_output_directory(output_directory) as directory, print_partial_comparison():
        file_names = [f"lead-{method}.{suffix}" for method in methods for suffix in ("model", "eos", "onnx")]
        directory.require_replaceable([CASE_PATH.name, FLOOR_TABLE, *file_names])
        require_replaceable_outputs(directory, case, ["perturbed", *methods, "floor"])
        _run_stages(directory, case, methods, arguments.seed)


def _run_stages(directory: OutputDirectory, case: hydro.Case, methods: list[str], seed: int) -> None:
    directory.write_file(CASE_PATH.name, _copy_case)
    import torch  # imported late, so that --help and argument errors are fast

    from eosplug.sources.loading import load

    torch.set_num_threads(max(1, torch.get_num_threads() - 1))  # the cache warm-up needs a core
    method_notes = (f"{method} ({DESCRIPTIONS[method]}) was given {INPUTS[method]}." for method in methods)
    notes = [INTRODUCTION, *method_notes, FLOOR_NOTE, f"The fits have the seed {seed}."]
    with _warm_caches_in_background():
        with _report_stage("Tabulating the true lead"):
            truth = load("lead")
            directory.write_file(
                FLOOR_TABLE, lambda path: export("lead", "table", path, tolerance=FLOOR_TOLERANCE)
            )
        models = {method: _fit_perturbed_lead(truth, method, seed, directory) for method in methods}
        print("Tabulating the other materials and compiling the solver ...", flush=True)
    with _report_stage("Exporting each model to a table and to ONNX"):
        for method, model in models.items():
            _export_model(model, "table", directory, f"lead-{method}.eos")
            _export_model(model, "onnx", directory, f"lead-{method}.onnx")
    with _report_stage("Simulating with each table"):
        tables = {"perturbed": "lead-perturbed"}
        tables |= {name: str(directory.path.absolute() / f"lead-{name}.eos") for name in (*methods, "floor")}
        comparison = run_comparison(directory, case, "lead", truth, tables, progress=True, notes=notes)
    print(comparison.format_summary())


@contextmanager
def _warm_caches_in_background() -> Iterator[None]:
    """Run a small case in a subprocess, which caches the other tables and the compiled solver."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        arguments = [
            "run",
            str(CASE_PATH),
            "--cells=8",
            "--eos=lead=lead-perturbed",
            "--out",
            temporary_directory,
        ]
        with subprocess.Popen(
            [sys.executable, "-P", "-m", "eosplug", *arguments],
            env=remove_launcher_variables(os.environ)
            | SINGLE_THREAD_ENVIRONMENT
            | {"PYTHONPATH": os.pathsep.join(sys.path)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,  # the main run reports the same errors
        ) as process:
            try:
                yield
                process.wait()
            finally:
                process.kill()


def _fit_perturbed_lead(truth: "Closure", method: str, seed: int, directory: OutputDirectory) -> "Model":
    """Correct the perturbed lead, and save the result."""
    from eosplug.fitting.api import fit

    with _report_stage(f"Fitting with {method}: {DESCRIPTIONS[method]}"):
        is_refit = method == REFIT
        model = fit("lead-perturbed", truth, "phase" if is_refit else method, seed=seed, refit=is_refit)
        directory.write_file(f"lead-{method}.model", model.save)
        print(textwrap.indent(model.report.text(), "  "))
    return model


def _copy_case(path: Path) -> None:
    with write_atomically(path) as temporary_path:
        shutil.copyfile(CASE_PATH, temporary_path)


def _export_model(model: "Model", export_format: str, directory: OutputDirectory, name: str) -> None:
    def write_export(path: Path) -> None:
        for line in export(model, export_format, path):
            print(f"  {line.replace(str(path), str(directory.path / name))}")

    directory.write_file(name, write_export)


def _parse_methods(method_list: str) -> list[str]:
    methods = dict.fromkeys(name.strip().lower() for name in method_list.split(","))
    for name in methods:
        if name not in DESCRIPTIONS and name != "all":
            raise make_unknown_name_error("method", name, [*DESCRIPTIONS, "all"])
    return list(DESCRIPTIONS if "all" in methods else methods)


@contextmanager
def _report_stage(title: str) -> Iterator[None]:
    print(f"{title} ...", flush=True)
    start_time = time.monotonic()
    yield
    print(f"  done in {time.monotonic() - start_time:.0f} s", flush=True)
