"""Thermodynamic states, status bits and array helpers."""

import enum
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eosplug.core.errors import EosError

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Values = Any  # a scalar for scalar input, otherwise an array of the broadcast shape
MIN_MODULUS_RATIO = 1e-11  # a smaller ratio of the isothermal to the isentropic modulus is round-off


class Status(enum.IntFlag):
    """Bits of `status`. Zero, or ALTERED alone, means a valid state inside the material's range."""

    THIN = 1  # below the density range
    DENSE = 2  # above the density range
    COLD = 4  # below the temperature range
    HOT = 8  # above the temperature range
    INVALID = 16  # an input is not finite, rho <= 0, or there is no solution; the results are NaN
    SOFT = 32  # c^2 <= 0 here, so the sound speed is a small positive fallback value
    ALTERED = 64  # in an imported table, P here is over 5% from the file's, or the file has no valid value
    NONEQUILIBRIUM = 128  # in a mixed cell, a material has no state at the common P and T


def clear_altered_bit(status: Values) -> Values:
    """Return `status` without `Status.ALTERED`: zero for a valid, stable state in range."""
    return status & (0xFF ^ int(Status.ALTERED))


class LookupResult(NamedTuple):
    """The result of `eos(rho, e)`."""

    pressure: Values
    temperature: Values
    sound_speed: Values
    status: Values


class TemperatureLookupResult(NamedTuple):
    """The result of `eos.evaluate_at_temperature(rho, temperature)`."""

    pressure: Values
    energy: Values
    sound_speed: Values
    status: Values


class _LazyFractions:
    """A slot for `State.phase_fractions` or its callback, outside the fields that `vars` lists."""

    __slots__ = ("_fractions",)


@dataclass(frozen=True)
class State(_LazyFractions):
    """A full thermodynamic state, per unit mass, in the material's units (SESAME units below).

    Attributes:
        rho: Density (g/cm^3).
        energy: Specific internal energy (MJ/kg).
        pressure: Pressure (GPa).
        temperature: Temperature (K).
        entropy: Specific entropy (MJ/kg/K). NaN if the material has none.
        sound_speed: Isentropic sound speed (km/s).
        cv: Specific heat capacity at constant volume (MJ/kg/K).
        gruneisen: The Gruneisen ratio, (dP/de at fixed rho) / rho.
        phase: An index into the material's `phases`.
        status: The bits of `Status`.
    """

    rho: Values
    energy: Values
    pressure: Values
    temperature: Values
    entropy: Values
    sound_speed: Values
    cv: Values
    gruneisen: Values
    phase: Values
    status: Values

    @property
    def isothermal_modulus(self) -> Values:
        """rho dP/drho at fixed temperature. It vanishes where phases coexist."""
        ratio = 1 - (self.gruneisen / self.sound_speed) ** 2 * self.cv * self.temperature
        return self.rho * self.sound_speed**2 * ratio * (np.abs(ratio) > MIN_MODULUS_RATIO)

    @property
    def cp(self) -> Values:
        """The specific heat capacity at constant pressure. It is infinite where phases coexist."""
        with np.errstate(divide="ignore"):
            return self.cv * self.rho * self.sound_speed**2 / np.maximum(self.isothermal_modulus, 0.0)

    @property
    def free_energy(self) -> Values:
        """The specific Helmholtz free energy, e - T s."""
        return self.energy - self.temperature * self.entropy

    @property
    def phase_fractions(self) -> dict[str, Values]:
        """The mass fraction of each of the material's pure phases. It is computed when first read."""
        fractions = getattr(self, "_fractions", None)
        if fractions is None:
            raise EosError("phase_fractions needs a state from a material's state, hugoniot or isentrope.")
        if callable(fractions):
            object.__setattr__(self, "_fractions", fractions := fractions(self))
        return fractions

    def attach_fractions(self, compute: Callable[["State"], dict[str, Values]]) -> Self:
        """Set the callback that computes `phase_fractions`, and return this state."""
        object.__setattr__(self, "_fractions", compute)
        return self

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, Values] | None]:
        return vars(self), self.phase_fractions if getattr(self, "_fractions", None) else None

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, Values] | None]) -> None:
        vars(self).update(state[0])
        object.__setattr__(self, "_fractions", state[1])

    def mark_invalid(self, is_invalid: Mask) -> "State":
        """Return a copy with `Status.INVALID` set where `is_invalid`."""
        return replace(self, status=self.status | is_invalid * np.uint8(Status.INVALID))

    def fill_nan(self, mask: Mask) -> "State":
        """Return a copy with NaN in every floating-point field where `mask`."""
        float_fields = {
            name: values for name, values in vars(self).items() if name not in ("phase", "status")
        }
        return replace(
            self, **{name: np.where(mask, np.nan, values) for name, values in float_fields.items()}
        )


@dataclass(frozen=True)
class Wave(State):
    """States behind a shock or along a release, with the material's velocity."""

    particle_speed: Values


@dataclass(frozen=True)
class Shock(Wave):
    """States on a Hugoniot."""

    shock_speed: Values


def is_device_array(values: Any) -> bool:
    return hasattr(values, "__cuda_array_interface__") or hasattr(values, "__cuda_ndarray__")


def flatten_inputs(**inputs: ArrayLike) -> tuple[tuple[int, ...], list[Array]]:
    """Return the broadcast shape of `inputs`, and each as a flat, contiguous float64 array."""
    try:
        arrays = [np.asarray(values, dtype=np.float64) for values in inputs.values()]
        shape = np.broadcast(*arrays).shape
    except (TypeError, ValueError, OverflowError) as error:
        raise EosError(f"{' and '.join(inputs)} must be numbers that broadcast together: {error}") from error
    return shape, [
        array.ravel() if array.shape == shape else np.broadcast_to(array, shape).flatten() for array in arrays
    ]


def reshape_state[AnyState: State](state: AnyState, shape: tuple[int, ...]) -> AnyState:
    """Return `state` with each flat field in `shape`, as scalars if `shape` is empty."""
    if len(shape) == 1:
        return state
    return type(state)(*(values.reshape(shape) if shape else values[0] for values in vars(state).values()))
