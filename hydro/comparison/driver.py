"""Running a comparison."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from eosplug.core.atomic_write import PathLike, require_writable
from eosplug.core.catalog import BUILT_IN
from eosplug.core.errors import EosError
from hydro.case import validation
from hydro.case.case_file import read_case
from hydro.case.definition import Case, Output
from hydro.case.materials import EosSource
from hydro.comparison.eos_errors import compute_eos_errors
from hydro.comparison.outcome import Comparison, ComparisonError
from hydro.comparison.runs import Run
from hydro.output.directory import OutputDirectory, lock_output_directory
from hydro.output.run_output import SUMMARY, list_result_names
from hydro.output.text_files import write_json
from hydro.runner import check_case_memory, run_many

REPORT = "report.html"
MAX_MEMBER_COUNT = 2000


def compare(
    case: Case | PathLike,
    material: str,
    truth: EosSource,
    against: Mapping[str, EosSource | Sequence[EosSource]],
    out: PathLike,
    progress: bool | None = None,
    threads: int | None = None,
    notes: Sequence[str] = (),
) -> Comparison:
    """Run a case with several equations of state for one material, and report the differences.

    Args:
        case: A `Case`, or the path of a case file.
        material: The name of the material whose equation of state is replaced.
        truth: The reference equation of state: a SOURCE or a `Closure`.
        against: The other equations of state, by label. A list or a dict of them, or a directory of
            `.eos` files, is an ensemble.
        out: The directory for report.html, summary.json and a subdirectory per run.
        progress: Whether to show a progress bar. By default it is shown only on a terminal.
        threads: The total thread count. Defaults to Numba's setting.
        notes: Paragraphs to include in the report.

    Returns:
        The runs and their RMS density differences from the truth run.

    Raises:
        ComparisonError: If a run other than the truth's fails. The report of the others is written first.
        EosError: If an argument is invalid, or the truth run fails.
    """
    case = case if isinstance(case, Case) else read_case(case)
    with lock_output_directory(Path(out)) as directory:
        return run_comparison(directory, case, material, truth, against, progress, threads, notes)


def run_comparison(
    directory: OutputDirectory,
    case: Case,
    material: str,
    truth: EosSource,
    against: Mapping[str, EosSource | Sequence[EosSource]],
    progress: bool | None = None,
    threads: int | None = None,
    notes: Sequence[str] = (),
) -> Comparison:
    """Run `compare` in a `directory` that the caller has locked."""
    check_case_memory(case)
    case.get_material_index(material)
    if not against or "truth" in against:
        raise EosError(
            "A comparison needs at least one EoS against the truth, under a label other than 'truth'."
        )
    members = {str(label): _expand_members(str(label), source) for label, source in against.items()}
    names = [name for group in members.values() for name in group]
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise EosError(f"Two runs are both named {duplicates[0]!r}. Change one of their labels.")
    require_replaceable_outputs(directory, case, names)
    cases = _build_variants(case, material, truth, members)

    groups: dict[str, list[Run]] = {}
    failures: dict[str, str] = {}
    with closing(run_many(cases, _list_run_directories(directory, names), progress, threads)) as results:
        reference = next(results)
        if isinstance(reference, EosError):
            raise EosError(f"The truth run failed, so there is nothing to compare with. {reference}")
        for label, group in members.items():
            for name, result in zip(group, results, strict=False):
                if isinstance(result, EosError):
                    failures[name] = str(result)
                else:
                    groups.setdefault(label, []).append(Run.from_result(name, result, reference))
    truth_run = Run.from_result("truth", reference, reference)
    closures = {
        variant.title: variant.closures[material]
        for variant in cases[1:]
        if variant.title in groups and len(members[variant.title]) == 1 and material in variant.closures
    }
    eos_errors = compute_eos_errors(reference, material, closures)
    comparison = Comparison(
        case.title, material, truth_run, groups, directory.path / REPORT, failures, eos_errors
    )

    from hydro.comparison.report import write_report  # Matplotlib takes half a second

    directory.write_file(REPORT, lambda path: write_report(path, comparison, notes))
    directory.write_file(SUMMARY, lambda path: write_json(path, comparison.build_summary()))
    directory.manifest.compact_entries()
    if failures:
        raise ComparisonError(comparison)
    return comparison


def require_replaceable_outputs(directory: OutputDirectory, case: Case, names: Sequence[str]) -> None:
    """Raise if comparing the runs `names` with the truth would overwrite a file of the user's."""
    directory.require_replaceable([REPORT, SUMMARY])
    for index, path in enumerate(_list_run_directories(directory, names)):
        require_writable(path / SUMMARY)
        if path.exists():
            output = case.output if index == 0 else _disable_images(case.output)
            with lock_output_directory(path) as run_directory:
                run_directory.require_replaceable(list_result_names(replace(case, output=output)))


def _disable_images(output: Output) -> Output:
    """Return the output of a run other than the truth's."""
    return replace(output, animation=False, figures=False)


def _list_run_directories(directory: OutputDirectory, names: Sequence[str]) -> list[Path]:
    """Return each run's directory, the truth's first. The index prefix makes the names unique."""
    return [
        directory.path / "runs" / f"{index}-{re.sub(r'[^A-Za-z0-9_.+]+', '-', name)[:60].rstrip('-')}"
        for index, name in enumerate(["truth", *names])
    ]


def _expand_members(label: str, source: Any) -> dict[str, Any]:
    """Return the equation of state of each run of `label`, by run name."""
    if isinstance(source, Mapping) and not {"model", "source"} & source.keys():
        members = dict(source)
    elif isinstance(source, list | tuple):
        members = dict(enumerate(source, 1))
    elif isinstance(source, str | Path) and Path(source).is_dir():
        members = {path.stem: path for path in sorted(Path(source).glob("[!.]*.eos"))}
        if not members and source in BUILT_IN:  # a directory with the name of a built-in material
            return {label: source}
    else:
        return {label: source}
    if not members:
        raise EosError(f"The ensemble {label!r} is empty: {source} holds no .eos tables.")
    validation.validate_count(f"The ensemble {label!r}", len(members), MAX_MEMBER_COUNT)
    return {f"{label}/{name}": eos for name, eos in members.items()}


def _build_variants(
    case: Case, material: str, truth: EosSource, members: Mapping[str, Mapping[str, Any]]
) -> list[Case]:
    """Return each run's case, the truth's first. Loading every EoS here rejects invalid ones early."""
    truth_case = _load_closures(case.with_eos(material, truth))
    # The others keep the case's own regions and strength, which a vacuum as the truth would remove.
    case = replace(case, materials={**truth_case.materials, material: case.materials[material]})
    # The report draws the truth's materials.
    truth_output = replace(case.output, fields=(*case.output.fields, "volume_fraction"))
    variants = [replace(truth_case, title="truth", output=truth_output)]
    for group in members.values():
        # An ensemble may be large: its members save only the density, and load tables when they start.
        is_ensemble = len(group) > 1
        output = replace(_disable_images(case.output), fields=("rho",) if is_ensemble else case.output.fields)
        for name, source in group.items():
            variant = replace(case.with_eos(material, source), title=name, output=output)
            with validation.prefix_errors(name):
                loaded = _load_closures(variant)
            variants.append(variant if is_ensemble and isinstance(source, Path) else loaded)
    return variants


def _load_closures(case: Case) -> Case:
    """Return `case` with loaded closures instead of its sources."""
    for name, closure in replace(case).closures.items():
        case = case.with_eos(name, closure)
    return case
