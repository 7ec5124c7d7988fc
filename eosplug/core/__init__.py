"""What all materials share: states, units, errors and wave curves."""

import lazy_loader

# `eosplug.units` is this attribute.
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, ["units"])
