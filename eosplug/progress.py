"""Messages that say what a long computation is doing."""

import logging


def log_progress(message: str) -> None:
    """Log `message` to "eosplug.progress" as a warning, since Python shows no lower level by default."""
    logging.getLogger("eosplug.progress").warning("%s", message)
