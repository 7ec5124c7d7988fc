"""The version of the package, and the time at which this process imported it."""

import time

__version__ = "0.1.0"
IMPORT_TIME = time.time()  # a source file with a later modification time may differ from the running code
