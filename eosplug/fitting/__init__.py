"""Corrections that fit one equation of state to another, or to measurements."""

import lazy_loader

# The submodules that the docs access as attributes after `import eosplug`.
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, ["henon", "templates"])
