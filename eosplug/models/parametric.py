"""The base classes of models that a few named parameters define."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import scipy
import torch
from torch import Tensor

from eosplug.core.error_scales import LOG_DENSITY_MARGIN
from eosplug.core.errors import EosError, make_unknown_name_error
from eosplug.core.state import Array, State, Status
from eosplug.core.units import SESAME
from eosplug.models.derivatives import compute_properties, compute_sound_speed
from eosplug.models.model import Model, to_float64_tensor, validate_positive_range
from eosplug.models.storage import register_type
from eosplug.table import closed_forms, layout
from eosplug.table.closed_forms import linear
from eosplug.table.closed_forms.linear import ClosedFormState, HeatCapacity, ZeroIsotherm
from eosplug.table.closed_forms.primitives import compute_box_cox

if TYPE_CHECKING:
    from eosplug.table.eos import Eos

Ranges = tuple[tuple[float, float], tuple[float, float]]
RANGE_FIELDS = ("rho_min", "rho_max", "t_min", "t_max")
# Of the lowest temperature in range, below which T(e) is regularized to stay positive.
_THRESHOLD_RATIO = 1e-6
_POLE_FRACTION = 1 - 1e-6  # of `pole_density`, past which a table holds the pressure constant
_SCAN_POINTS = 1000  # densities at which stability is tested
_RESTRICTION_FACTOR = 30.0  # between the lowest temperatures of successive restrictions
_REFERENCE_TEMPERATURE_RATIO = 0.7  # of t0: the lowest temperature of a restriction that holds ambient
_MIN_COMPRESSION = 0.7  # rho / rho0 at the lower limit of a solid's default range
_MAX_SOFTENING = 5  # factor by which dP/drho may fall below its value at rho0 within that range
_SOFTENING_SCAN_POINTS = 200  # densities on each side of rho0 at which dP/drho is tested
FORMS: dict[str, type["Analytic"]] = {}


@dataclass(eq=False, repr=False)
class Analytic(Model):
    """A model whose parameters are the dataclass fields of a subclass.

    Args:
        rho_min: Overrides the lower bound of the default density range, in g/cm^3.
        rho_max: Overrides the upper bound of the default density range, in g/cm^3.
        t_min: Overrides the lower bound of the default temperature range, in K.
        t_max: Overrides the upper bound of the default temperature range, in K.

    Raises:
        EosError: If a parameter or range is out of bounds.
    """

    rho_min: float | None = field(default=None, kw_only=True)
    rho_max: float | None = field(default=None, kw_only=True)
    t_min: float | None = field(default=None, kw_only=True)
    t_max: float | None = field(default=None, kw_only=True)
    form: ClassVar[str]
    lower_bounds: ClassVar[dict[str, float]]  # exclusive lower bounds of the parameters
    nonnegative: ClassVar[tuple[str, ...]] = ()  # the parameters that may be zero, but not negative
    _uses_newton_search = False

    def __init_subclass__(cls, form: str | None = None) -> None:
        if form is not None:
            cls.form = form
            FORMS[form] = register_type(form)(cls)

    def __post_init__(self) -> None:
        values = {
            key: value.item() if isinstance(value, Tensor) else value
            for key, value in self.parameters.items()
        }
        for key, value in values.items():
            if not self.lower_bounds.get(key, -math.inf) < value < math.inf:
                requirement = f" and above {self.lower_bounds[key]:g}" if key in self.lower_bounds else ""
                raise EosError(f"{self.form}: {key} must be finite{requirement}, not {value:g}.")
            if key in self.nonnegative and value < 0:
                raise EosError(f"{self.form}: {key} must be at least 0, not {value:g}.")
        listed = ", ".join(f"{key}={value:g}" for key, value in values.items())
        self.name = f"{self.form}({listed})" if listed else self.form
        defaults = [bound for bounds in self.get_default_ranges() for bound in bounds]
        overrides = [getattr(self, key) for key in RANGE_FIELDS]
        bounds = [
            torch.as_tensor(default if override is None else override, dtype=torch.float64).item()
            for override, default in zip(overrides, defaults, strict=True)
        ]
        self.rho_range = validate_positive_range("density", bounds[:2])
        self.temperature_range = validate_positive_range("temperature", bounds[2:])
        if "rho0" in values:
            self.constants = {"reference_density": values["rho0"]}

    def get_default_ranges(self) -> Ranges:
        """Return the default density and temperature ranges."""
        raise NotImplementedError

    @property
    def parameters(self) -> dict[str, Any]:
        """The parameters by name, without the range overrides."""
        return {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if not f.kw_only}

    def with_parameters(self, changes: Mapping[str, float | Tensor]) -> Self:
        """Return a copy with some `parameters` replaced.

        Args:
            changes: New values by parameter name, in SESAME units: numbers or differentiable tensors.

        Raises:
            EosError: If a name is unknown or a value is out of bounds.
        """
        for key in changes.keys() - self.parameters.keys():
            raise make_unknown_name_error(f"{self.form} parameter", key, self.parameters)
        return dataclasses.replace(self, **changes)  # type: ignore[arg-type]


@dataclass(eq=False, repr=False)
class ClosedForm(Analytic):
    """A model of `eosplug.table.closed_forms`. Its table uses the formula past its own edges."""

    form_id: ClassVar[int]

    def __post_init__(self) -> None:
        super().__post_init__()
        # ln(T / theta) on an isentrope that is far colder than the whole range
        self.log_threshold = (
            math.log(_THRESHOLD_RATIO * self.temperature_range[0]) - self._get_max_log_theta()
        )

    @property
    def pole_density(self) -> float:
        """The density at which the pressure diverges."""
        return math.inf

    @property
    def dome_bounds(self) -> tuple[float, float, float]:
        """The lowest and highest density and the highest temperature of two-phase states in range."""
        return 0.0, 0.0, 0.0

    def pack_formula(self) -> Array:
        """The formula as a table stores it, but for `layout.FORM_VOLUME_SCALE`."""
        with torch.no_grad():
            parameters = {key: float(value) for key, value in self.parameters.items()}
            max_density = _POLE_FRACTION * float(self.pole_density)
        block = np.zeros(max(layout.FORM_END, layout.FORM_PARAMETERS + len(parameters)))
        block[layout.FORM_ID] = self.form_id
        block[layout.FORM_CV] = parameters["cv"]
        block[layout.FORM_LOG_THRESHOLD] = self.log_threshold
        block[layout.FORM_MAX_DENSITY] = max_density
        block[layout.FORM_RANGE : layout.FORM_DOME] = np.multiply(
            self.rho_range, [1 - LOG_DENSITY_MARGIN, 1 + LOG_DENSITY_MARGIN]
        )
        block[layout.FORM_DOME : layout.FORM_PARAMETERS] = self.dome_bounds
        block[layout.FORM_PARAMETERS :][: len(parameters)] = list(parameters.values())
        return block[layout.HEADER_SIZE :]

    def _get_max_log_theta(self) -> float:
        with torch.no_grad():
            return self._compute_zero_isotherm(to_float64_tensor(self.rho_range)).log_theta.max().item()

    def _make_heat_capacity(self, log_threshold: float) -> HeatCapacity:
        parameters = self.parameters
        return closed_forms.make_heat_capacity(
            self.form_id, tuple(parameters.values()), parameters["cv"], log_threshold
        )

    def _compute_zero_isotherm(self, rho: Tensor) -> ZeroIsotherm:
        return closed_forms.compute_zero_isotherm(self.form_id, rho, tuple(self.parameters.values()))

    def _compute_branch_energy(self, rho: Tensor, temperature: Tensor) -> Tensor:
        isotherm = self._compute_zero_isotherm(rho)
        cv, exponent, _ = self._make_heat_capacity(-math.inf)
        # With e - e_cold = cv T (T / theta)^exponent / (1 + exponent), this is e - T s.
        entropy_ratio = compute_box_cox(temperature.log() - isotherm.log_theta, exponent)
        return isotherm.energy + cv * temperature * (1 - entropy_ratio) / (1 + exponent)


def restore_closed_form(table: "Eos") -> ClosedForm:
    """Return the model whose formula `table` holds, in SESAME units: the inverse of `pack_formula`."""
    form = next(
        form
        for form in FORMS.values()
        if issubclass(form, ClosedForm) and form.form_id == table.data[layout.FORM_ID]
    )
    names = [f.name for f in dataclasses.fields(form) if not f.kw_only]
    metadata = table.metadata.convert_units(SESAME)
    arguments = dict(zip(names, table.data[layout.FORM_PARAMETERS :][: len(names)].tolist(), strict=True))
    ranges = dict(zip(RANGE_FIELDS, (*metadata.rho_range, *metadata.temperature_range), strict=True))
    return form(**arguments, **ranges)


class SinglePhaseForm(ClosedForm):
    """A closed form with no coexistence region. It needs no search, and holds below its T = 0 curve."""

    @property
    def kink_density(self) -> float | None:
        """The density at which the formula changes, so that a spline must not span it."""
        return None

    def free_energy(self, rho: Tensor, temperature: Tensor) -> Tensor:
        return self._compute_branch_energy(rho, temperature)

    def compute_state(self, rho: Tensor, energy: Tensor) -> ClosedFormState:
        """The state at (`rho`, `energy`), as tensors."""
        isotherm = self._compute_zero_isotherm(rho)
        return linear.compute_state(isotherm, rho, energy, self._make_heat_capacity(self.log_threshold))

    def iterate_stable_restrictions(self) -> Iterator[Self]:
        """Yield copies with increasing `t_min`, each limited to its last density interval with c^2 > 0."""
        rho = np.geomspace(*self.rho_range, _SCAN_POINTS)
        for t_min in self._list_min_temperatures():
            is_stable = self.state(rho=rho, temperature=t_min / 2).status & int(Status.SOFT) == 0
            labels, count = scipy.ndimage.label(
                scipy.ndimage.binary_erosion(is_stable, iterations=2, border_value=1)
            )
            if count and (interval := rho[labels == count]).size > 1:
                yield dataclasses.replace(self, rho_min=interval[0], rho_max=interval[-1], t_min=t_min)

    def _list_min_temperatures(self) -> list[float]:
        """The lowest temperatures of successive restrictions, one of which is just below any `t0`."""
        t_min, t_max = self.temperature_range
        temperatures = [t_min]
        while temperatures[-1] * _RESTRICTION_FACTOR <= t_max / 2:
            temperatures.append(temperatures[-1] * _RESTRICTION_FACTOR)
        if t_min < (cool := _REFERENCE_TEMPERATURE_RATIO * float(self.parameters.get("t0", 0.0))) < t_max / 2:
            temperatures.append(cool)
        return sorted(temperatures)

    def _evaluate_grid_block(self, rho: Tensor, temperature: Tensor) -> Tensor:
        return self.free_energy(rho, temperature)  # evaluates the T = 0 curve once for each density

    def _find_stable_density_range(self, rho0: float, max_compression: float) -> tuple[float, float]:
        """The densities around `rho0` in which c^2 falls by less than `_MAX_SOFTENING`.

        It is tested at 1 K. Where a liquid's large cv makes that state soft, it is tested on the reference
        isentrope instead.
        """
        exponents = torch.linspace(0, 1, _SOFTENING_SCAN_POINTS, dtype=torch.float64)
        rho = rho0 * torch.stack([_MIN_COMPRESSION**exponents, max_compression**exponents])
        squared = compute_properties(self.free_energy, rho, torch.ones_like(rho)).dp_drho
        if "t0" in self.parameters:
            theta = self._compute_zero_isotherm(rho).log_theta.detach().exp()
            reference = compute_properties(self.free_energy, rho, theta)
            if not reference.dp_drho[0, 0] > 0:
                raise EosError(
                    f"{self.name} has no positive isothermal bulk modulus at rho0 and t0: gamma0^2 cv t0 "
                    "exceeds the squared sound speed. Lower cv, which is in MJ/kg/K and does not affect "
                    "P(rho, e)."
                )
            if squared[0, 0] < reference.sound_speed_squared[0, 0] / _MAX_SOFTENING:
                squared = reference.sound_speed_squared
        if not squared[0, 0] > 0:
            raise EosError(f"{self.name} has no real sound speed at rho0 and T = 0. Check its parameters.")
        is_stable = (squared > squared[0, 0] / _MAX_SOFTENING).cummin(1).values
        return rho[0, is_stable[0]][-1].item(), rho[1, is_stable[1]][-1].item()

    def _get_min_condensed_density(self) -> float | None:
        rho_min = next(self.iterate_stable_restrictions(), self).rho_range[0]
        return rho_min if rho_min > self.rho_range[0] else None

    def _solve_state_at_density(self, rho: Array, name: str, target: Array) -> State:
        if name == "temperature":
            return super()._solve_state_at_density(rho, name, target)
        density = to_float64_tensor(rho)
        with torch.no_grad():
            isotherm = self._compute_zero_isotherm(density)
            energy = self._solve_energy(isotherm, name, to_float64_tensor(target))
            state = self.compute_state(density, energy)
        fields = {key: values.numpy() for key, values in state._asdict().items()}
        is_soft = fields.pop("sound_speed_squared") <= 0
        sound_speed = compute_sound_speed(state.sound_speed_squared).numpy()
        status = self._compute_range_status(rho, fields["temperature"]) | is_soft * np.uint8(Status.SOFT)
        is_finite = (energy.isfinite() & state.pressure.isfinite() & state.entropy.isfinite()).numpy() & (
            rho > 0
        )
        phase = np.zeros(rho.size, np.uint8)
        result = State(rho, energy.numpy(), sound_speed=sound_speed, phase=phase, status=status, **fields)
        return result.mark_invalid(~is_finite | is_soft & (energy <= isotherm.energy).numpy())

    def _solve_energy(self, isotherm: ZeroIsotherm, name: str, target: Tensor) -> Tensor:
        """The energy at which the field `name` is `target`."""
        if name == "energy":
            return target
        if name == "pressure":
            return isotherm.energy + (target - isotherm.pressure) / isotherm.rho_gruneisen
        capacity = self._make_heat_capacity(self.log_threshold)
        threshold = linear.compute_threshold_energy(isotherm.log_theta, capacity)
        _, entropy, cv = linear.compute_thermal_state(threshold, isotherm.log_theta, capacity)
        # Invert `compute_thermal_state`. Above the threshold, cv is linear in s and w is cv T / power.
        power = 1 + capacity.exponent
        excess = (target - entropy) / cv
        log_heating = (
            excess if capacity.exponent == 0 else (capacity.exponent * excess).log1p() / capacity.exponent
        )
        ratio = torch.where(
            excess > 0, (power * log_heating).exp(), 1 + power * (1 - (1 - 2 * excess).sqrt())
        )
        return isotherm.energy + threshold * ratio
