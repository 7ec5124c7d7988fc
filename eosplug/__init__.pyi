# lazy_loader parses this stub at run time, and accepts only relative imports.
from . import audit as audit
from . import cli as cli
from . import core as core
from . import fitting as fitting
from . import fluids as fluids
from . import formats as formats
from . import gpu as gpu
from . import jit as jit
from . import models as models
from . import optimize as optimize
from . import raw as raw
from . import sources as sources
from . import table as table
from . import tabulation as tabulation
from .core import units as units
from .core.closure import Closure as Closure
from .core.errors import EosError as EosError
from .core.state import State as State
from .core.state import Status as Status
from .core.waves import impedance_match as impedance_match
from .fitting.api import fit as fit
from .fitting.experiments.bands import hugoniot_band as hugoniot_band
from .fitting.experiments.bands import isotherm_band as isotherm_band
from .fitting.experiments.ensembles import parameter_ensemble as parameter_ensemble
from .fitting.experiments.ensembles import posterior_ensemble as posterior_ensemble
from .fitting.experiments.inference import fit_experiments as fit_experiments
from .fitting.tables.api import fit_table as fit_table
from .fluids.fit import fit_fluid as fit_fluid
from .fluids.mie_fluid import mie as mie
from .models.multiphase import Helmholtz as Helmholtz
from .models.registry import load_model as load_model
from .sources.loading import load as load
from .table.eos import Eos as Eos
from .table.lookup import lookup as lookup
from .tabulation.from_model import tabulate as tabulate

__version__: str
