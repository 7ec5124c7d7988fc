"""`eosplug check`."""

import argparse
import json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="SOURCE", help="a built-in name, a table (FILE#ID in a library) or a model"
    )
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def run_command(arguments: argparse.Namespace) -> None:
    from eosplug.audit.report import check, format_report

    report = check(arguments.source)
    print(json.dumps(report, indent=2) if arguments.json else format_report(report))
