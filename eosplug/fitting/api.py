"""Correct a base material so that it matches a target material."""

import dataclasses
import logging
from typing import Any

import torch

from eosplug.core.errors import EosError, make_unknown_name_error
from eosplug.core.state import Array
from eosplug.fitting.arguments import MAX_SEED, MaterialSource, as_model, validate_integer
from eosplug.fitting.convexification import build_convex_table, build_hugoniot_table
from eosplug.fitting.corrections.branches import has_kinks
from eosplug.fitting.corrections.losses import get_loss
from eosplug.fitting.corrections.per_phase import correct_phases
from eosplug.fitting.corrections.phase_samples import find_sampling_box, has_vapour_dome
from eosplug.fitting.corrections.training import SYMPLECTIC_METHODS, TrainingSettings
from eosplug.fitting.corrections.whole_surface import (
    apply_to_branches,
    describe_whole_surface,
    train_whole_surface,
    use_surrogate_base,
)
from eosplug.fitting.methods import METHODS
from eosplug.fitting.report import HULL_NOTICE, build_fit_report
from eosplug.fitting.results import Corrected, NetworkCorrected, PhaseCorrected, convexify_model, is_stable
from eosplug.fitting.samples import Range, StateBox, compute_shock_path, find_common_box
from eosplug.fitting.tables.api import fit_loaded_table
from eosplug.models import Model
from eosplug.models.table_model import TableModel

MIN_SAMPLES = 200
MAX_SAMPLES = 200_000
MAX_STEPS = 1_000_000
_TABLE_MARGIN = 1.15  # on the ranges of a base table's networks, which a correction may scale
_DEFAULT_STEPS = 200  # Levenberg-Marquardt iterations
_DEFAULT_ADAM_STEPS = 2000  # when `loss` is specified


def fit(
    base: MaterialSource,
    target: MaterialSource,
    method: str | None = None,
    *,
    rho: Range | None = None,
    temperature: Range | None = None,
    seed: int = 0,
    samples: int = 3000,
    steps: int | None = None,
    refit: bool = True,
    loss: str | None = None,
    device: str = "cpu",
) -> Corrected | PhaseCorrected:
    """Correct `base` to match `target`, and return a thermodynamically stable model.

    Args:
        base: The material to correct: a catalog name, a file path, a model or a table. A table is first
            fitted by `fit_table`, with one network for each phase.
        target: The material to match, in the same forms and the same unit system as `base`.
        method: "phase", "agc", "sc", "esc" or "gc". The default is "phase", or "agc" if `loss` is
            specified.
        rho: The minimum and maximum density of the result, in the materials' units (g/cm^3 in SESAME
            units). It is clipped to the range that both materials cover, which is the default.
        temperature: The minimum and maximum temperature (K in SESAME units), clipped likewise.
        seed: The seed of the training samples and the initial weights, from 0 to 2**32.
        samples: The number of training states, from 200 to 200,000.
        steps: The optimiser's iteration budget. The default is 200, or 2000 if `loss` is specified.
        refit: For "phase", whether to fit a built-in metal's physical parameters before its networks.
        loss: "l2", "lh", "lh*", "lhx*" or "sinkhorn", to train with the networks of Kevrekidis et al.
            (2024) and Adam. "gc" and "agc" accept only "l2". None selects Levenberg-Marquardt.
        device: The torch device for training: "cpu", "cuda" or "cuda:N".

    Returns:
        A `PhaseCorrected`: the equilibrium of the corrected phases. If that is unstable, a warning is logged
        and the result is a `Corrected`, its tabulated convex hull. Its `report` is a `Report` of the errors
        at held-out states.

    Raises:
        EosError: If an argument is invalid, the materials differ in units or have no common range, or
            the corrected free energy cannot be convexified.
    """
    steps = (_DEFAULT_STEPS if loss is None else _DEFAULT_ADAM_STEPS) if steps is None else steps
    settings = TrainingSettings(samples, steps, seed, _parse_device(device), loss)
    for name, low, high in (
        ("samples", MIN_SAMPLES, MAX_SAMPLES),
        ("steps", 1, MAX_STEPS),
        ("seed", 0, MAX_SEED),
    ):
        validate_integer(name, getattr(settings, name), low, high)
    if method is not None and str(method).lower() not in METHODS:
        raise make_unknown_name_error("method", method, METHODS)
    base_model = as_model(base)
    target_model = as_model(target)
    if base_model.units != target_model.units:
        raise EosError(
            f"{base_model.name} is in {base_model.units.name} units, "
            f"but {target_model.name} in {target_model.units.name}."
        )
    method = _select_method(method, loss)
    region = find_common_box(base_model, target_model, rho=rho, temperature=temperature)
    hugoniot_table = build_hugoniot_table(target_model, region)
    path_points = compute_shock_path(hugoniot_table)
    box = find_sampling_box(base_model, target_model, region)
    source = base_model
    if isinstance(base_model, TableModel) and method != "gc":
        source = _fit_base_table(base, base_model, box, seed)
    arguments = _describe_result(base_model, target_model, method, region)
    result: Corrected | PhaseCorrected
    if loss is None:
        branches = correct_phases(source, target_model, method, box, path_points, settings, refit)
        if has_kinks(source) and method in SYMPLECTIC_METHODS:
            arguments["bare"] = describe_whole_surface(arguments["name"], source, branches, region)
        result = _build_equilibrium(branches, method, arguments)
        if not is_stable(result):
            result = convexify_model(result)
    else:
        result = _fit_with_loss(source, target_model, method, region, path_points, settings, arguments)
        region = find_common_box(result)
    report = build_fit_report(base_model, result, target_model, hugoniot_table, region, method, seed)
    result.report = dataclasses.replace(report, is_hull=isinstance(result, Corrected))
    if result.report.is_hull:
        logging.getLogger("eosplug").warning("%s: %s", result.name, HULL_NOTICE)
    return result


def _parse_device(name: str) -> torch.device:
    device_type, _, index = str(name).lower().partition(":")
    if device_type not in ("cpu", "cuda") or not (index or "0").isdigit():
        raise make_unknown_name_error("device", name, ("cpu", "cuda"))
    if device_type == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise EosError(
            f"This torch finds no GPU {name!r}. Install a CUDA build of torch, or use the device 'cpu'."
        )
    return torch.device(device_type, int(index)) if index else torch.device(device_type)


def _select_method(method: str | None, loss: str | None) -> str:
    """Return the lower-case method name, after checking that it suits `loss`."""
    method = (method or ("phase" if loss is None else "agc")).lower()
    if loss is not None:
        get_loss(loss)
        if method == "phase" or (method not in SYMPLECTIC_METHODS and loss.lower() != "l2"):
            raise EosError(f"The method {method!r} cannot use the loss {loss!r}. Use 'sc' or 'esc'.")
    return method


def _fit_base_table(source: MaterialSource, table: TableModel, box: StateBox, seed: int) -> Model:
    """Return a network for each phase that `table` has around `box`."""
    rho, temperature = (
        (low / _TABLE_MARGIN, high * _TABLE_MARGIN) for low, high in (box.rho, box.temperature)
    )
    return fit_loaded_table(source, table.table, rho, temperature, seed)


def _describe_result(base: Model, target: Model, method: str, region: StateBox) -> dict[str, Any]:
    """Return the arguments of `Multiphase`, but for its branches."""
    cavitation_density = target.cavitation_density
    if not has_vapour_dome(target, region):
        cavitation_density = region.rho[0]  # no vapour is sought, so the whole range can carry tension
    elif cavitation_density and cavitation_density >= region.rho[1]:
        cavitation_density = None
    return {
        "name": f"{base.name} corrected to {target.name} ({method})",
        "rho": region.rho,
        "temperature": region.temperature,
        "cavitation_density": cavitation_density,
        "constants": target.constants,
        "units": base.units.name,
    }


def _build_equilibrium(branches: dict[str, Any], method: str, arguments: dict[str, Any]) -> PhaseCorrected:
    return (PhaseCorrected if method == "phase" else NetworkCorrected)(branches=branches, **arguments)


def _fit_with_loss(
    base: Model,
    target: Model,
    method: str,
    region: StateBox,
    path_points: Array,
    settings: TrainingSettings,
    arguments: dict[str, Any],
) -> Corrected | PhaseCorrected:
    """Train as the paper does, and apply the one network to each branch if that is stable."""
    bare = train_whole_surface(base, target, method, region, path_points, settings)
    if len(bare.pieces) == 1:
        branches = apply_to_branches(bare, method, settings)
        result = _build_equilibrium(branches, method, arguments | {"bare": bare})
        if is_stable(result):
            return result
    phase_source = target if len(target.phases) > 1 else bare
    return Corrected(
        build_convex_table(use_surrogate_base(bare, method), find_common_box(bare), phase_source), bare
    )
