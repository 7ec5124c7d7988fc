"""Table files for host codes. This package samples a material, and `eosplug.formats` writes the file.

Each `export_*` function returns lines that report the file's contents, what the format cannot represent,
and the error of the host's interpolation.
"""

from exporters.tables.athena import export_athena
from exporters.tables.grids import export_ionmix, export_sesame, export_swift
from exporters.tables.sampling import ExportRange
from exporters.tables.sp5 import export_sp5

__all__ = ["ExportRange", "export_athena", "export_ionmix", "export_sesame", "export_sp5", "export_swift"]
