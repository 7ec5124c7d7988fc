"""`eosplug plot`."""

import argparse

_BOUND_UNITS = {"rho": "g/cm^3", "pressure": "GPa", "temperature": "K", "up": "km/s"}
_FILE_OPTIONS = {
    "hugoniot": "shots: Us and up, or pressure and density",
    "isotherm": "pressure and density",
    "data": "states with their temperatures, or melting points",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="SOURCE", help="a built-in name, a table (FILE#ID in a library) or a model"
    )
    parser.add_argument("-o", "--output", "--out", metavar="FILE", required=True, help="a .png, .pdf or .svg")
    parser.add_argument("--raw", action="store_true", help="draw another code's table without correction")
    parser.add_argument(
        "--panels",
        "--panel",
        action="append",
        metavar="NAME,...",
        help="some of isotherms, phases, phase-diagram, shock-speed, compression, sound-speed, "
        "heat-capacity, first-law and import-error",
    )
    parser.add_argument("--title", help="default: the material's name")
    parser.add_argument(
        "--start", type=float, nargs=2, metavar=("RHO", "T"), help="ahead of the shock; default: ambient"
    )

    bound_group = parser.add_argument_group(
        "axes", "An axis is logarithmic if MIN > 0 and MAX >= 100 MIN, and otherwise linear."
    )
    for name, unit in _BOUND_UNITS.items():
        bound_group.add_argument(f"--{name}", type=float, nargs=2, metavar=("MIN", "MAX"), help=f"in {unit}")

    data_group = parser.add_argument_group(
        "measurements, in the files of `eosplug fit` (each may be repeated)"
    )
    for name, summary in _FILE_OPTIONS.items():
        data_group.add_argument(f"--{name}", action="append", metavar="FILE", help=summary)
    data_group.add_argument("--isotherm-temperature", type=float, metavar="K", help="default: 298.15")
    data_group.add_argument("--units", action="append", help="of columns without any: si, or Us=m/s,P=kbar")
    data_group.add_argument("--column", dest="columns", action="append", metavar="QUANTITY=HEADING")
    data_group.add_argument("--molar-mass", type=float, help="in g/mol; default: that of SOURCE")
    data_group.add_argument("--formula-units", type=int, metavar="Z", help="in a unit cell")


def run_command(arguments: argparse.Namespace) -> None:
    from eosplug.audit.plot import save_figure
    from eosplug.sources.loading import load

    options = {
        name: value
        for name, value in vars(arguments).items()
        if value is not None and name not in ("source", "output", "raw", "handler")
    }
    source = load(arguments.source, raw=True) if arguments.raw else arguments.source
    save_figure(source, arguments.output, **options)
    print(f"Wrote {arguments.output}")
