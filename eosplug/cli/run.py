"""`eosplug run`: one simulation."""

import argparse
import logging
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import hydro
from eosplug.core.errors import EosError
from hydro.output.summary_text import format_run_summary
from hydro.parallel.communicator import Communicator
from hydro.parallel.launchers import get_launched_world


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_case_options(parser)
    parser.add_argument("--restart", action="store_true", help="resume from the checkpoint in DIR")
    parser.add_argument("--raw", action="store_true", help="run other codes' tables without correction")
    parser.add_argument("--device", default="cpu", help="cpu (the default) or cuda")


def run_command(arguments: argparse.Namespace) -> None:
    communicator = Communicator(get_launched_world())
    with _report_errors_on_root(communicator):
        case = communicator.run_on_all_ranks(lambda: load_case_from_arguments(arguments))
        if arguments.raw:
            case = communicator.run_on_all_ranks(case.with_raw_tables)
        result = hydro.run(
            case,
            arguments.out,
            arguments.restart,
            True,
            arguments.threads,
            communicator.comm,
            arguments.device,
        )
    if communicator.rank == 0:
        print(format_run_summary(result.summary))
        print(f"Results are in {arguments.out}. Open series.vtkhdf in ParaView.")


@contextmanager
def _report_errors_on_root(communicator: Communicator) -> Iterator[None]:
    """Report an `EosError`, which every rank raises, on rank 0. Abort on others, to avoid a deadlock."""
    if communicator.rank:
        logging.disable(logging.WARNING)
    try:
        yield
    except EosError:
        if communicator.rank:
            raise SystemExit(2) from None
        raise
    except KeyboardInterrupt:
        if communicator.rank == 0:
            print("Repeat the command with --restart to resume from the last checkpoint.", file=sys.stderr)
        if communicator.size > 1:
            communicator.abort_all_ranks(130)
        raise
    except Exception:
        if communicator.size > 1:
            traceback.print_exc()
            communicator.abort_all_ranks(1)
        raise


def add_case_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `run` and `compare` share."""
    parser.add_argument("case", type=Path, metavar="CASE.toml")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the output directory")
    parser.add_argument(
        "--eos", action="append", default=[], metavar="NAME=SOURCE", help="another EoS for the material NAME"
    )
    parser.add_argument(
        "--cells", type=int, metavar="N", help="cells on the first axis; the others scale too"
    )
    parser.add_argument("--threads", type=int, metavar="N", help="by default, every core")


def load_case_from_arguments(arguments: argparse.Namespace) -> hydro.Case:
    """Read the case file, and apply `--eos` and `--cells`."""
    case = hydro.read_case(arguments.case)
    for name, source in parse_named_sources("--eos", arguments.eos).items():
        case = case.with_eos(name, source)
    if arguments.threads is not None and arguments.threads < 1:
        raise EosError(f"--threads must be at least 1, not {arguments.threads}.")
    return case if arguments.cells is None else case.with_cells(arguments.cells)


def parse_named_sources(option: str, assignments: list[str]) -> dict[str, str]:
    """Parse the NAME=SOURCE values of `option`."""
    sources: dict[str, str] = {}
    for assignment in assignments:
        name, _, source = assignment.partition("=")
        if not name or not source or name.count("(") != name.count(")"):
            raise EosError(f"{option} takes NAME=SOURCE, such as lead=lead.eos, not {assignment!r}.")
        if name in sources:
            raise EosError(f"{option} names {name!r} twice.")
        sources[name] = source
    return sources
