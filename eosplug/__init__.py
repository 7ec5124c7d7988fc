"""Thermodynamically consistent equations of state for hydrocodes.

`__init__.pyi` lists the public names and subpackages. Each is imported on first use, so `import eosplug`
imports neither torch nor Numba.
"""

import importlib.util

import lazy_loader

# Imported eagerly, so that `version.IMPORT_TIME` precedes the import of every other module.
from eosplug.core.version import __version__ as __version__

__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
# `from eosplug import *` omits the modules, some of which need optional dependencies.
__all__ = [name for name in _names if name != "units" and not importlib.util.find_spec(f"{__name__}.{name}")]
