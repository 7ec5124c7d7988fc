"""Write api.md from the signatures and docstrings of the public names: `python docs/generate_api.py`."""

import importlib
import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import annotationlib

from eosplug.core.atomic_write import write_atomically

PAGE = Path(__file__).with_name("api.md")
PUBLIC_MODULES = ("eosplug", "eosplug.models", "eosplug.audit", "exporters", "hydro")
OTHER_PUBLIC_NAMES = (
    "eosplug.core.material.Material",
    "eosplug.formats.read",
    "eosplug.formats.columns.Sheet",
)
_SECTION = re.compile(r"^(Args|Attributes|Returns|Raises):\n((?:(?: {4}.*)?\n)+)", re.MULTILINE)


def list_public_objects() -> dict[str, Any]:
    """Each public function and class, under the first dotted name that reaches it."""
    names = [
        f"{module}.{name}" for module in PUBLIC_MODULES for name in importlib.import_module(module).__all__
    ]
    objects: dict[str, Any] = {}
    for dotted_name in (*names, *OTHER_PUBLIC_NAMES):
        module, _, name = dotted_name.rpartition(".")
        value = getattr(importlib.import_module(module), name)
        value = getattr(value, "py_func", value)
        if callable(value) and value not in objects.values():
            objects[dotted_name] = value
    return objects


def list_public_members(cls: type) -> Iterator[tuple[str, Any]]:
    """The documented methods and properties that `cls` itself defines."""
    for name, value in vars(cls).items():
        is_member = inspect.isroutine(value) or isinstance(value, property | cached_property)
        if is_member and value.__doc__ and (name == "__call__" or not name.startswith("_")):
            yield name, getattr(cls, name)


def format_signature(name: str, value: Any) -> str:
    try:
        signature = inspect.signature(value, annotation_format=annotationlib.Format.STRING)
    except ValueError:  # a subclass of a built-in type
        return name
    parameters = [parameter for parameter in signature.parameters.values() if parameter.name != "self"]
    returned = signature.empty if inspect.isclass(value) else signature.return_annotation
    signature = signature.replace(parameters=parameters, return_annotation=returned)
    return name + signature.format(max_width=100 - len(name), quote_annotation_strings=False)


def _format_section(match: re.Match[str]) -> str:
    title = match[1]
    entries = [
        " ".join(entry.split()) for entry in re.split(r"\n {4}(?! )", "\n" + match[2]) if entry.strip()
    ]
    if title == "Returns":
        return f"Returns: {' '.join(entries)}\n\n"
    entries = [re.sub(r"^([\w*, ]+):", r"`\1`:", entry) for entry in entries]
    return f"{title}:\n\n" + "".join(f"- {entry}\n" for entry in entries) + "\n"


def format_entry(name: str, value: Any, level: int) -> str:
    text = _SECTION.sub(_format_section, inspect.cleandoc(value.__doc__ or "") + "\n").strip()
    signature = (
        f"```py\n{format_signature(name.rpartition('.')[2], value)}\n```\n\n" if callable(value) else ""
    )
    return f"{'#' * level} `{name}`\n\n{signature}{text}\n"


def render_page() -> str:
    entries = [
        "# API reference\n\n`python docs/generate_api.py` writes this page from the docstrings. "
        "[Conventions](conventions.md) has the units.\n"
    ]
    for name, value in list_public_objects().items():
        entries.append(format_entry(name, value, 2))
        if inspect.isclass(value):
            entries += [
                format_entry(f"{value.__name__}.{member_name}", member, 3)
                for member_name, member in list_public_members(value)
            ]
    return "\n".join(entries)


if __name__ == "__main__":
    with write_atomically(PAGE) as temporary_path:
        temporary_path.write_text(render_page(), "utf-8")
