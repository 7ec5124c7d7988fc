"""`eosplug compare`: one case, with several tables for one material."""

import argparse
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hydro
from eosplug.cli.run import add_case_options, load_case_from_arguments, parse_named_sources
from eosplug.core.errors import EosError
from hydro.comparison.outcome import ComparisonError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_case_options(parser)
    parser.add_argument("--material", required=True, metavar="NAME", help="the material whose EoS varies")
    parser.add_argument("--truth", required=True, metavar="SOURCE", help="the EoS of the reference run")
    parser.add_argument(
        "--against",
        default=[],
        action="extend",
        nargs="+",
        metavar="LABEL=SOURCE",
        help="the EoS of each other run",
    )
    parser.add_argument(
        "--ensemble",
        default=[],
        action="append",
        type=Path,
        metavar="DIR",
        help="a directory of .eos tables to run, such as `eosplug fit --ensemble` writes",
    )
    parser.add_argument(
        "--raw",
        action="store_true",
        help="also run each table of another code uncorrected: --truth as raw, and LABEL as LABEL-raw",
    )


def run_command(arguments: argparse.Namespace) -> None:
    for directory in arguments.ensemble:
        if not directory.is_dir():
            raise EosError(
                f"--ensemble takes a directory of .eos tables, and {directory} is not a directory."
            )
    against: dict[str, Any] = dict(parse_named_sources("--against", arguments.against))
    if arguments.raw:
        against |= make_raw_variants(arguments.truth, against)
    for directory in map(Path.resolve, arguments.ensemble):
        if directory.name in against:
            raise EosError(f"--against and --ensemble name {directory.name!r} twice.")
        against[directory.name] = str(directory)
    if not against:
        raise EosError(
            "Nothing to compare with --truth. Give --against LABEL=SOURCE, --ensemble DIR or --raw."
        )
    with print_partial_comparison():
        comparison = hydro.compare(
            load_case_from_arguments(arguments),
            arguments.material,
            arguments.truth,
            against,
            arguments.out,
            progress=True,
            threads=arguments.threads,
        )
    print(comparison.format_summary())


def make_raw_variants(truth: str, against: dict[str, str]) -> dict[str, Any]:
    """A raw variant, by label, of each of `truth` and `against` that is another code's table."""
    from eosplug.sources.loading import is_foreign_table

    sources = {"raw": truth} | {f"{label}-raw": source for label, source in against.items()}
    variants = {
        label: {"source": source, "raw": True}
        for label, source in sources.items()
        if not os.path.isdir(source) and is_foreign_table(source)  # noqa: PTH112 (a long spec is no valid path)
    }
    if not variants:
        raise EosError("--raw needs a table file of another code in --truth or --against, and there is none.")
    if duplicates := variants.keys() & against.keys():
        raise EosError(f"--raw adds a run labelled {min(duplicates)!r}. Use another label in --against.")
    return variants


@contextmanager
def print_partial_comparison() -> Iterator[None]:
    """Print the runs that finished, before the error about the others is reported."""
    try:
        yield
    except ComparisonError as error:
        print(error.comparison.format_summary(), flush=True)
        raise
