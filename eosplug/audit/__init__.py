"""Reports and figures of a source: its curves, consistency and stability, and what its import changes."""

from eosplug.audit.plot import build_figure, save_figure
from eosplug.audit.report import check
from eosplug.audit.target import AuditTarget

__all__ = ["AuditTarget", "build_figure", "check", "save_figure"]
