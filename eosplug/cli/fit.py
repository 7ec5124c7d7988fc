"""`eosplug fit`."""

import argparse
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from eosplug.core.atomic_write import require_writable
from eosplug.core.errors import EosError
from eosplug.fitting.methods import METHODS

# The options that each mode accepts, besides the seed and the output.
_TARGET_OPTIONS = ("target", "method", "rho", "temperature", "samples", "steps", "refit", "loss", "device")
_READER_OPTIONS = ("units", "column", "molar_mass")
_FILE_OPTIONS = ("hugoniot", "isotherm", "data")
_MEASUREMENT_OPTIONS = (*_FILE_OPTIONS, "isotherm_temperature", "formula_units", *_READER_OPTIONS)
_OPTIONS_BY_MODE = {
    "a fit to a --target": _TARGET_OPTIONS,
    "a fit to measurements": (*_MEASUREMENT_OPTIONS, "ensemble", "members"),
    "a new fluid, with no BASE": ("data", *_READER_OPTIONS),
    "a parameter ensemble": ("ensemble", "members", "vary"),
    "a new model of a --target, with no BASE": ("target", "rho", "temperature"),
    "a fit to records": (
        *_MEASUREMENT_OPTIONS,
        *("case", "record", "material", "timing_error", "vary", "ensemble", "members"),
    ),
}
_DEFAULT_MEMBER_COUNT = 8


class _AppendInOrder(argparse.Action):
    """Append (position, value), where the position counts `--case` and `--record` together."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        position = len(namespace.case or ()) + len(namespace.record or ())
        setattr(namespace, self.dest, [*(getattr(namespace, self.dest) or ()), (position, values)])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("base", metavar="BASE", nargs="?", help="the name, table or model to correct")
    parser.add_argument(
        "-o",
        "--output",
        "--out",
        type=Path,
        metavar="MODEL",
        help="the model file to write; its figure goes to MODEL.png",
    )
    parser.add_argument("--seed", type=int, default=0)

    target_group = parser.add_argument_group("to match another table")
    target_group.add_argument(
        "--target", metavar="SOURCE", help="with no BASE, each of its phases gets a new network"
    )
    method_help = "; ".join(f"{name}: {summary}" for name, summary in METHODS.items())
    target_group.add_argument("--method", help=f"default: phase, or agc with --loss. {method_help}")
    target_group.add_argument(
        "--rho", type=float, nargs=2, metavar=("MIN", "MAX"), help="in g/cm^3; default: all that both cover"
    )
    target_group.add_argument("--temperature", type=float, nargs=2, metavar=("MIN", "MAX"), help="in K")
    target_group.add_argument("--samples", type=int, help="default: 3000")
    target_group.add_argument("--steps", type=int, help="default: 200, or 2000 with --loss")
    target_group.add_argument(
        "--no-refit",
        dest="refit",
        action="store_const",
        const=False,
        help="for phase: train networks only, and leave the phases' parameters",
    )
    target_group.add_argument("--loss", help="train as the paper does, with l2, lh, lh*, lhx* or sinkhorn")
    target_group.add_argument("--device", help="cpu (the default) or cuda")

    data_group = parser.add_argument_group("to fit measurements (each may be repeated)")
    file_options = {
        "hugoniot": "shots: Us and up",
        "isotherm": "pressure and density",
        "data": "any states or melting points; with no BASE, a fluid's",
    }
    for name, summary in file_options.items():
        data_group.add_argument(f"--{name}", action="append", metavar="FILE", help=summary)
    data_group.add_argument("--isotherm-temperature", type=float, metavar="K", help="default: 298.15")
    data_group.add_argument(
        "--units", action="append", help="for columns that give none: si, or Us=m/s,P=kbar"
    )
    data_group.add_argument("--column", action="append", metavar="QUANTITY=HEADING")
    data_group.add_argument("--molar-mass", type=float, help="in g/mol; default: that of BASE")
    data_group.add_argument(
        "--formula-units", type=int, metavar="Z", help="in a unit cell, for volumes in A^3"
    )

    record_group = parser.add_argument_group("to fit VISAR or PDV records, with any measurements")
    record_group.add_argument(
        "--case", action=_AppendInOrder, metavar="CASE.toml", help="the experiment of the records after it"
    )
    record_group.add_argument(
        "--record", action=_AppendInOrder, metavar="TRACER=FILE", help="columns of time and velocity"
    )
    record_group.add_argument(
        "--material", metavar="NAME", help="the sample, whose EoS gets the local correction; default: target"
    )
    record_group.add_argument(
        "--timing-error", type=float, metavar="US", help="of the records' time zero, in us; default: unknown"
    )

    uncertainty_group = parser.add_argument_group("uncertainty")
    uncertainty_group.add_argument(
        "--ensemble",
        type=Path,
        metavar="DIR",
        help="write tables for `compare`: from the fit or, with no data, from BASE's parameters",
    )
    uncertainty_group.add_argument(
        "--members", type=int, metavar="N", help=f"default: {_DEFAULT_MEMBER_COUNT}"
    )
    uncertainty_group.add_argument(
        "--vary",
        action="append",
        metavar="PARAMETER=PERCENT",
        help="such as fcc.bulk_modulus=10; with --case, target.fcc.bulk_modulus=10 or target.yield_stress=50",
    )


def run_command(arguments: argparse.Namespace) -> None:
    specified = {name: value for name, value in vars(arguments).items() if value is not None}
    mode = _select_mode(specified)
    options = {
        name: specified[name]
        for name in specified.keys() & {name for names in _OPTIONS_BY_MODE.values() for name in names}
    }
    for name in sorted(options.keys() - set(_OPTIONS_BY_MODE[mode])):
        raise EosError(f"--{name.replace('refit', 'no-refit').replace('_', '-')} does not apply to {mode}.")
    ensemble_directory = options.pop("ensemble", None)
    member_count = options.pop("members", _DEFAULT_MEMBER_COUNT)
    if ensemble_directory is not None:
        from eosplug.fitting.experiments import ensembles

        ensembles.require_empty_directory(ensemble_directory)
    elif "members" in specified:
        raise EosError("--members needs --ensemble DIR.")
    if mode == "a fit to records":
        _validate_output_path(arguments)
        _fit_records(arguments, options, ensemble_directory, member_count)
        return
    if mode == "a parameter ensemble":
        members = ensembles.parameter_ensemble(
            arguments.base, member_count, arguments.seed, _parse_uncertainties(options.get("vary", []))
        )
    else:
        _validate_output_path(arguments)
        model = _fit_model(arguments.base, options, arguments.seed)
        model.save(arguments.output)
        model.report.plot(f"{arguments.output}.png")
        print(model.report.text(), f"Wrote {arguments.output} and {arguments.output}.png", sep="\n")
        if ensemble_directory is None:
            return
        members = ensembles.posterior_ensemble(model, member_count, arguments.seed)
    print(f"Wrote {len(ensembles.save_ensemble(members, ensemble_directory))} tables to {ensemble_directory}")


def _select_mode(specified: dict[str, Any]) -> str:
    target, measurements, fluid, parameters, table, records = _OPTIONS_BY_MODE
    if specified.keys() & {"case", "record"}:
        if "base" in specified:
            raise EosError("A fit to records takes no BASE. The case file names its materials.")
        if not specified.keys() >= {"case", "record"}:
            raise EosError("A fit to records needs both --case CASE.toml and --record TRACER=FILE.")
        return records
    if "base" not in specified:
        if "target" in specified:
            return table
        if "data" not in specified:
            raise EosError("Name the BASE to correct, or give --target or --data alone to fit a new model.")
        return fluid
    if "target" in specified:
        return target
    if specified.keys() & set(_FILE_OPTIONS):
        return measurements
    if "ensemble" in specified and "output" not in specified:
        return parameters
    raise EosError(
        "Say what to fit to: --target SOURCE, or --hugoniot, --isotherm or --data with a CSV file."
    )


def _validate_output_path(arguments: argparse.Namespace) -> None:
    """Reject an `--output` that is missing, unwritable or one of the inputs, before the fit starts."""
    output = arguments.output
    if output is None or output.is_dir():
        raise EosError("Name the model file to write, with -o MODEL.")
    if output.suffix.lower() in (".eos", ".onnx"):
        raise EosError(
            f"{output} would be a model file. Name it {output.stem}.model, and then use `eosplug export`."
        )
    inputs = [
        arguments.base,
        arguments.target,
        *(path for name in _FILE_OPTIONS for path in getattr(arguments, name) or ()),
        *(path for _, path in arguments.case or ()),
        *(_split_record(text)[1] for _, text in arguments.record or ()),
    ]
    _reject_overwrite(output, inputs)
    require_writable(output)


def _reject_overwrite(output: Path, inputs: Iterable[Any]) -> None:
    if any(
        path and os.path.realpath(path) == os.path.realpath(output) and output.exists() for path in inputs
    ):
        raise EosError(f"{output} is an input of this fit. Choose another name for the model.")


def _split_record(text: str) -> tuple[str, str]:
    tracer, _, path = text.partition("=")
    if not (tracer and path):
        raise EosError(f"Write --record as TRACER=FILE, such as surface=visar.csv, not {text!r}.")
    return tracer, path


def _pair_records(cases: list[tuple[int, str]], records: list[tuple[int, str]]) -> list[tuple[str, str]]:
    """Return (case, record) for each record. It belongs to the last case before it.

    If all the cases come first and there are as many records, they pair in order.
    """
    if len(cases) == len(records) and cases[-1] < records[0]:
        return [(case, record) for (_, case), (_, record) in zip(cases, records, strict=True)]
    owners = [max((case for case in cases if case < record), default=cases[0]) for record in records]
    for _, path in sorted(set(cases) - set(owners)):
        raise EosError(f"--case {path} has no record. Put each --record after its --case.")
    return [(case, record) for (_, case), (_, record) in zip(owners, records, strict=True)]


def _fit_records(
    arguments: argparse.Namespace, options: dict[str, Any], ensemble_directory: Path | None, member_count: int
) -> None:
    import hydro
    from eosplug.core.units import get_unit_system
    from eosplug.fitting.arguments import MAX_SEED, validate_integer
    from eosplug.fitting.experiments.ensembles import MAX_MEMBERS

    validate_integer("members", member_count, 1, MAX_MEMBERS)
    validate_integer("seed", arguments.seed, 0, MAX_SEED)
    pairs = _pair_records(options.pop("case"), options.pop("record"))
    cases = {path: hydro.read_case(path) for path, _ in pairs}
    for case in cases.values():
        units = get_unit_system(case.units)
        _reject_overwrite(
            arguments.output, (each.find_model_source(units) for each in case.materials.values())
        )
    if "vary" in options:
        options["vary"] = _parse_uncertainties(options["vary"])
    options["columns"] = options.pop("column", None)
    fit = hydro.fit_records(
        [hydro.Record(cases[path], *_split_record(text)) for path, text in pairs], **options
    )
    print(fit.text())
    print(f"Wrote {', '.join(map(str, fit.save(arguments.output)))}")
    if ensemble_directory is not None:
        fit.save_ensemble(ensemble_directory, member_count, arguments.seed)
        print(f"Wrote {member_count} members to {ensemble_directory}")


def _fit_model(base: str | None, options: dict[str, Any], seed: int) -> Any:
    if "target" in options and base is None:
        from eosplug.fitting.tables import fit_table

        return fit_table(options.pop("target"), seed=seed, **options)
    if "target" in options:
        from eosplug.fitting.api import fit

        return fit(str(base), seed=seed, **options)
    options["columns"] = options.pop("column", None)
    if base is not None:
        from eosplug.fitting.experiments.inference import fit_experiments

        return fit_experiments(base, **options)
    from eosplug.fluids import fit_fluid

    path, *extra_paths = options.pop("data")
    if extra_paths:
        raise EosError("A new fluid is fitted to one --data file. Join the files.")
    return fit_fluid(path, seed=seed, **options)


def _parse_uncertainties(assignments: list[str]) -> dict[str, float]:
    try:
        pairs = [
            (key.strip(), float(value.rstrip("% ")) / 100)
            for key, value in (item.split("=") for item in assignments)
        ]
    except ValueError:
        raise EosError(
            f"Write --vary as PARAMETER=PERCENT, such as fcc.bulk_modulus=10, not {assignments}."
        ) from None
    uncertainties = dict(pairs)
    for key, value in pairs:
        if value != uncertainties[key]:
            raise EosError(f"--vary gives {key!r} two values.")
    return uncertainties
