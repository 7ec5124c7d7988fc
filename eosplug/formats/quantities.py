"""The quantities that a column may hold, with their dimensions and usual names."""

import re
import unicodedata
from typing import NamedTuple

AVOGADRO = 6.02214076e23  # 1/mol
ELECTRON_VOLT = 11604.518121550082  # K
_GREEK = {
    "ρ": "rho",
    "μ": "u",
    "σ": " sigma ",
    "δ": " d ",
    "∆": " d ",
    "κ": "kappa",
    "α": "alpha",
    "γ": "gamma",
}
_GREEK |= {"φ": "phi", "ϱ": "rho"}
_SYMBOLS = str.maketrans(_GREEK | {"±": " error ", "−": "-", "%": " percent "})


def tokenize_label(label: str) -> list[str]:
    """Return `label` as lower-case words, with Greek letters and symbols spelt out."""
    plain = re.sub(r"\+/?-", "±", unicodedata.normalize("NFKC", label).lower()).translate(_SYMBOLS)
    return [word for word in re.findall(r"[^\W_]+", plain) if word not in ("1", "in")]


class Dimension(NamedTuple):
    """The exponents of mass, length, time and temperature, and a unit to show in messages."""

    exponents: tuple[int, int, int, int]
    example: str


DIMENSIONS = {
    "density": Dimension((1, -3, 0, 0), "g/cm^3"),
    "volume": Dimension((-1, 3, 0, 0), "cm^3/g"),
    "pressure": Dimension((1, -1, -2, 0), "GPa"),
    "energy": Dimension((0, 2, -2, 0), "MJ/kg"),
    "entropy": Dimension((0, 2, -2, -1), "J/kg/K"),
    "temperature": Dimension((0, 0, 0, 1), "K"),
    "speed": Dimension((0, 1, -1, 0), "km/s"),
    "compressibility": Dimension((-1, 1, 2, 0), "1/GPa"),
    "expansivity": Dimension((0, 0, 0, -1), "1/K"),
    "temperature per pressure": Dimension((-1, 1, 2, 1), "K/MPa"),
    "time": Dimension((0, 0, 1, 0), "us"),
    # No quantity has these. They tell a diameter "D (mm)" from a speed.
    "length": Dimension((0, 1, 0, 0), "mm"),
    "mass": Dimension((1, 0, 0, 0), "g"),
}


class Quantity(NamedTuple):
    """A column's dimension, and its usual names with everything but letters and digits removed."""

    dimension: str
    spellings: str


QUANTITIES = {
    "rho": Quantity("density", "rho density dens massdensity molardensity finaldensity shockdensity rhoh"),
    "initial_density": Quantity(
        "density",
        "rho0 rho00 rhoo rhoi r0 density0 initialdensity densityinitial rhoinitial initialrho rhoinit "
        "initdensity initdens initialdens sampledensity startingdensity",
    ),
    "volume": Quantity(
        "volume", "v vol volume specificvolume molarvolume atomicvolume cellvolume unitcellvolume vcell"
    ),
    "initial_volume": Quantity("volume", "v0 v00 initialvolume initialspecificvolume"),
    "porosity": Quantity("fraction", "porosity phi phi0 por voidfraction voids porefraction initialporosity"),
    "relative_density": Quantity("fraction", "relativedensity tmd initialrelativedensity"),
    "distension": Quantity("number", "distension distention m porositycoefficient"),
    "relative_volume": Quantity("number", "vv0 relativevolume"),
    "compression": Quantity("number", "rhorho0 compression compressionratio"),
    "temperature": Quantity("temperature", "t temp temperature"),
    "initial_temperature": Quantity("temperature", "t0 initialtemperature"),
    "melting_temperature": Quantity(
        "temperature", "tm tmelt meltingtemperature melttemperature meltingpoint meltpoint"
    ),
    "pressure": Quantity("pressure", "p pres press pressure shockpressure ph stress"),
    "energy": Quantity(
        "energy",
        "e u energy internalenergy specificenergy specificinternalenergy sie eint toten etot totalenergy",
    ),
    "free_energy": Quantity("energy", "a f freeenergy helmholtz helmholtzenergy helmholtzfreeenergy"),
    "entropy": Quantity("entropy", "s entropy specificentropy"),
    "shock_speed": Quantity(
        "speed",
        "us vs d ushock vshock shockspeed shockvelocity shockvel shockwavevelocity shockwavespeed "
        "shkvel shockwavevel",
    ),
    "particle_speed": Quantity(
        "speed",
        "up vp u uparticle vparticle particlespeed particlevelocity particlevel massvelocity partvel "
        "partvelocity partspeed",
    ),
    "sound_speed": Quantity(
        "speed",
        "c cs cb w sound soundspeed soundvelocity speedofsound bulksoundspeed bulksoundvelocity soundvel",
    ),
    "cv": Quantity("entropy", "cv isochoricheatcapacity"),
    "cp": Quantity("entropy", "cp isobaricheatcapacity"),
    "compressibility_factor": Quantity("number", "z compressibilityfactor"),
    "isothermal_compressibility": Quantity("compressibility", "kappat kappa betat isothermalcompressibility"),
    "thermal_expansion": Quantity(
        "expansivity", "alphap thermalexpansion thermalexpansioncoefficient expansivity thermalexpansivity"
    ),
    "heat_capacity_ratio": Quantity("number", "gamma cpcv heatcapacityratio adiabaticindex"),
    "joule_thomson": Quantity("temperature per pressure", "mujt ujt jt joulethomson joulethomsoncoefficient"),
    "repulsive": Quantity("number", "lr lambdar repulsive repulsiveexponent"),
    "attractive": Quantity("number", "la lambdaa attractive attractiveexponent"),
    "time": Quantity("time", "time t timeafterimpact elapsedtime"),
    "velocity": Quantity(
        "speed",
        "velocity vel v u up vp ufs vfs fsv speed velocityx freesurfacevelocity surfacevelocity "
        "interfacevelocity windowvelocity particlevelocity particlespeed visarvelocity pdvvelocity "
        "freesurfacevel rearsurfacevelocity backsurfacevelocity interfaceparticlevelocity",
    ),
}
