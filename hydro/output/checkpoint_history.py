"""The checkpoints in one directory. A run from t = 0 renames the last one and overwrites none."""

import contextlib
import logging
import os
import re
from pathlib import Path

from eosplug.core.errors import EosError
from hydro.case.definition import Case
from hydro.output.checkpoint import Header, read_frames_directory, read_header
from hydro.output.directory import OutputDirectory
from hydro.output.legacy_output import is_unrecorded_output
from hydro.output.manifest import compute_digest

CHECKPOINT = "checkpoint.h5"
_CHECKPOINT_NAME = re.compile(r"checkpoint(\.previous(-\d+)?)?\.h5")
log = logging.getLogger(__name__)


def _list_checkpoints(path: Path) -> list[str]:
    return sorted(filter(_CHECKPOINT_NAME.fullmatch, (file.name for file in path.glob("checkpoint*.h5"))))


def _read_headers(path: Path, case: Case) -> dict[str, Header]:
    """Return the header of each readable checkpoint in `path`, by name."""
    headers = {}
    for name in _list_checkpoints(path):
        with contextlib.suppress(EosError):
            headers[name] = read_header(path / name, case)
    return headers


def list_frames_directories(path: Path) -> set[str]:
    """Return the names of the snapshot directories that the checkpoints in `path` refer to."""
    names = set()
    for name in _list_checkpoints(path):
        with contextlib.suppress(EosError):
            names.add(read_frames_directory(path / name))
    return names


def rank_checkpoints(path: Path, case: Case) -> list[str]:
    """Return the checkpoints in `path` that a restart of `case` should try, in order.

    The latest in simulated time comes first, unless it was written for another output schedule.
    checkpoint.h5 is listed even if it is unusable, so that reading it reports why.
    """
    headers = {
        name: header
        for name, header in _read_headers(path, case).items()
        if not header.changes and header.time <= case.end_time
    }
    names = sorted(headers, key=lambda name: (not headers[name].has_same_schedule, -headers[name].time))
    return names + [CHECKPOINT] * (CHECKPOINT not in names and os.path.lexists(path / CHECKPOINT))


def activate_checkpoint(directory: OutputDirectory, name: str, case: Case) -> None:
    """Make `name`, from which `case` restarts, checkpoint.h5."""
    header = read_header(directory.path / name, case)
    if header.approximate_materials:
        log.warning(
            "%s was written with another tabulation or release of the equation of state of %s. "
            "The results may differ from those of an uninterrupted run.",
            *(directory.path / name, ", ".join(map(repr, header.approximate_materials))),
        )
    if name != CHECKPOINT:
        log.warning("Restarting from %s, at t = %g.", directory.path / name, header.time)
        if os.path.lexists(directory.path / CHECKPOINT):
            directory.rename_file(CHECKPOINT, directory.choose_backup_name(CHECKPOINT))
        directory.rename_file(name, CHECKPOINT)
    _update_record(directory)


def _update_record(directory: OutputDirectory) -> None:
    """Update the manifest for checkpoint.h5, which the user may have replaced with any other file."""
    manifest = directory.manifest
    digest = compute_digest(directory.path / CHECKPOINT)
    if any(digest in manifest.digests[name] for name in filter(_CHECKPOINT_NAME.fullmatch, manifest.digests)):
        manifest.append_digests({CHECKPOINT: digest})
    else:
        manifest.remove_entry(CHECKPOINT)


def require_movable_checkpoint(directory: OutputDirectory) -> None:
    """Raise if checkpoint.h5 exists and is not a checkpoint."""
    if not is_unrecorded_output(directory.path, CHECKPOINT):
        directory.require_replaceable([CHECKPOINT])


def back_up_checkpoint(directory: OutputDirectory, case: Case) -> None:
    """Rename checkpoint.h5 before `case` starts from t = 0, in case --restart was forgotten."""
    if not (directory.path / CHECKPOINT).is_file():
        return
    _update_record(directory)
    backup_name = directory.choose_backup_name(CHECKPOINT)
    directory.rename_file(CHECKPOINT, backup_name)
    with contextlib.suppress(EosError):
        header = read_header(directory.path / backup_name, case)
        if not header.changes and header.time < case.end_time:
            log.warning(
                "Starting from t = 0, without --restart. The checkpoint at t = %g is now %s: to continue "
                "from it, stop this run and repeat the command with --restart.",
                *(header.time, directory.path / backup_name),
            )


def remove_superseded_checkpoints(directory: OutputDirectory, case: Case) -> None:
    """Remove the backups of `case` up to its `end_time`, and those of other finished runs."""
    for name, header in _read_headers(directory.path, case).items():
        if name == CHECKPOINT or name not in directory.manifest.digests:
            continue
        if header.is_finished if header.changes else header.time <= case.end_time:
            directory.remove_files([name])
        else:
            log.warning(
                "Keeping %s, an earlier run's checkpoint at t = %g.", directory.path / name, header.time
            )
