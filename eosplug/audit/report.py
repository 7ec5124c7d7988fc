"""The audit report, as a dictionary and as text."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eosplug.audit.target import AuditTarget
from eosplug.audit.violations import DESCRIPTIONS, RIPPLE, Violations
from eosplug.core.atomic_write import PathLike
from eosplug.core.grid import Grid
from eosplug.core.material import Material
from eosplug.core.reference_states import find_ambient_state

VERSION = 1
_FILE_UNITS = {
    "SWIFT": "si",
    "HM80": "si",
    "MULTI": "g/cm^3, Mbar, Mbar cm^3/g",
    "sp5": "cgs",
    "IONMIX": "eV, 1/cm^3, J/cm^3, J/g",
    "CSV": "as in its headings",
}
_MAX_REGION_COUNT = 3  # unstable regions listed for each category


def check(source: PathLike | Material, material: int | str | None = None) -> dict[str, Any]:
    """Audit the thermodynamic consistency and stability of a source.

    Args:
        source: Anything that `eosplug.load` takes.
        material: The id or name of one material in a library file.

    Returns:
        The report that `eosplug check --json` prints. `first_law` and `unstable` describe the unmodified
        source, and `import` describes the changes that loading makes.

    Raises:
        EosError: If `source` is unknown or unreadable.
    """
    target = AuditTarget(source, material)
    grid = target.grid
    eos = target.eos
    ranges = (
        (grid.rho[[0, -1]], grid.temperature[[0, -1]]) if grid else (eos.rho_range, eos.temperature_range)
    )
    report: dict[str, Any] = {
        "version": VERSION,
        "name": target.name,
        "format": grid.format if grid else "eosplug",
        "units": {"system": target.units.name, **target.units.labels},
        "file_units": _FILE_UNITS.get(grid.format, "sesame") if grid else target.stored_units.name,
        "range": dict(zip(("rho", "temperature"), np.array(ranges).tolist(), strict=True)),
        "shape": list(grid.pressure.shape) if grid else None,
        "phases": _list_phases(target),
        "constants": dict((grid or eos).constants),
        "cavitation_density": eos and eos.cavitation_density,
        "ambient": None,
        **_summarize_violations(target.violations),
        "tabulation_error": target.info.get("error"),
        "import": target.info.get("import"),
    }
    if grid:
        report["ambient"] = _describe_file_ambient(grid) if eos else None
    elif ambient := find_ambient_state(eos):
        report["ambient"] = {
            name: float(getattr(ambient, name)) for name in ("rho", "sound_speed", "gruneisen")
        }
    if grid:
        import_outcome = (
            {"result": _summarize_violations(target.closure_violations)}
            if eos
            else {"failure": target.failure}
        )
        report["import"] = (report["import"] or {}) | import_outcome
    return report


def _describe_file_ambient(grid: Grid) -> dict[str, float] | None:
    from eosplug.tabulation.grid_import.cleaning import clean_grid
    from eosplug.tabulation.grid_import.reference_states import find_ambient

    ambient = find_ambient(clean_grid(grid))
    return ambient and {name: getattr(ambient, name) for name in ("rho", "sound_speed", "gruneisen")}


def _list_phases(target: AuditTarget) -> list[str]:
    if target.grid:
        return list(target.grid.phases)
    return [target.eos.phases[label] for label in np.unique(target.states.phase)]


def _summarize_violations(violations: Violations) -> dict[str, Any]:
    residuals = violations.first_law[np.isfinite(violations.first_law)]
    quantiles = {"median": 0.5, "p90": 0.9, "p99": 0.99, "max": 1.0}
    return {
        "first_law": {
            name: float(np.quantile(residuals, level)) if residuals.size else None
            for name, level in quantiles.items()
        },
        "stable": not any(mask.any() for category, mask in violations.unstable.items() if category != RIPPLE),
        "unstable": {
            category: {
                "cells": int(mask.sum()),
                "fraction": float(mask.mean()),
                "regions": _find_largest_regions(violations, mask),
            }
            for category, mask in violations.unstable.items()
        },
    }


def _find_largest_regions(violations: Violations, mask: NDArray[np.bool_]) -> list[dict[str, Any]]:
    """Return the size and bounds of the largest connected components of `mask`."""
    if not mask.any():
        return []
    from scipy import ndimage

    labels, _ = ndimage.label(mask, np.ones((3, 3)))
    sizes = np.bincount(labels.ravel())[1:]
    boxes = ndimage.find_objects(labels)
    return [
        {
            "cells": int(sizes[k]),
            "rho": violations.rho[[boxes[k][0].start, boxes[k][0].stop]].tolist(),
            "temperature": violations.temperature[[boxes[k][1].start, boxes[k][1].stop]].tolist(),
        }
        for k in np.argsort(-sizes, kind="stable")[:_MAX_REGION_COUNT]
    ]


def format_report(report: dict[str, Any]) -> str:
    return "\n".join(f"{label:16}{value}".rstrip() for label, value in _generate_rows(report))


def _generate_rows(report: dict[str, Any]) -> Iterator[tuple[str, str]]:
    units = report["units"]
    shape = ", {} x {} nodes".format(*report["shape"]) if report["shape"] else ""
    yield "Material", f"{report['name']} ({report['format']}{shape})"
    file_units = report["file_units"]
    report_units = units["system"]
    yield "Units", file_units if file_units == report_units else f"{file_units}; shown here in {report_units}"
    yield "Range", _format_bounds(report["range"], units)
    if len(report["phases"]) > 1:
        yield "Phases", ", ".join(report["phases"])
    if ambient := report["ambient"]:
        speed = f"c = {ambient['sound_speed']:.4g} {units['sound_speed']}"
        yield (
            "Ambient",
            f"rho = {ambient['rho']:.5g} {units['rho']}, {speed}, Gruneisen = {ambient['gruneisen']:.3g}",
        )
    if density := report["cavitation_density"]:
        yield "Tension", f"held down to {density:.4g} {units['rho']}"
    yield from _generate_violation_rows(report, units)
    if error := report["tabulation_error"]:
        yield (
            "Against model",
            ", ".join(f"{name} {error[name]['p99']:.1e}" for name in error if "p99" in error[name])
            + " (p99)",
        )
    if import_report := report["import"]:
        yield "", ""
        first_line, *remaining_lines = (
            import_report.get("summary") or f"fails: {import_report['failure']}"
        ).splitlines()
        yield "Import", first_line
        yield from (("", line.strip()) for line in remaining_lines)
        if "result" in import_report:
            yield from _generate_violation_rows(import_report["result"], units)


def _generate_violation_rows(summary: dict[str, Any], units: dict[str, str]) -> Iterator[tuple[str, str]]:
    quantiles = (f"{name} {value:.1e}" for name, value in summary["first_law"].items() if value is not None)
    yield "First law", f"residual {', '.join(quantiles) or 'unknown'}"
    if summary["stable"]:
        yield "Stability", "cv and c^2 are positive in every cell"
    for category, instability in summary["unstable"].items():
        if instability["cells"]:
            yield (
                "Ripple" if category == RIPPLE else "Unstable",
                f"{DESCRIPTIONS[category]} in {instability['cells']:,} cells "
                f"({100 * instability['fraction']:.2g}%)",
            )
            yield from (
                ("", f"  {region['cells']:,} within {_format_bounds(region, units)}")
                for region in instability["regions"]
            )


def _format_bounds(bounds: dict[str, Any], units: dict[str, str]) -> str:
    return ", ".join(
        "{:.4g} to {:.4g} ".format(*bounds[axis]) + units[axis] for axis in ("rho", "temperature")
    )
