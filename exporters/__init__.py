"""Export of materials to other codes. `export` imports only the target that it needs."""

from exporters.targets import TARGETS, export

__all__ = ["TARGETS", "export"]
