"""Users' names and units as text for messages and figures."""

import re

MAX_LABEL_LENGTH = 60  # characters of a name
# Control characters, surrogates and noncharacters: C strings, UTF-8 or XML cannot hold some of each.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_UNIT_SYMBOLS = {"^3": "³", "^2": "²", "us": "µs", "eps": "ε", "sigma": "σ"}


def escape_unprintable(text: str) -> str:
    r"""Return `text` with Python escapes, such as \x00, in place of unprintable characters."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def escape_label(text: str) -> str:
    """Return `text` as one line of at most `MAX_LABEL_LENGTH` characters, with mathtext escaped."""
    line = escape_unprintable(text)
    if len(line) > MAX_LABEL_LENGTH:
        line = f"{line[: MAX_LABEL_LENGTH // 2]}…{line[-MAX_LABEL_LENGTH // 2 + 1 :]}"
    return line.replace("$", r"\$")


def escape_legend_label(text: str) -> str:
    """Apply `escape_label`, and indent an empty label or a leading underscore, which a legend omits."""
    return f" {escape_label(text)}" if text[:1] in "_" else escape_label(text)


def typeset_unit(unit: str) -> str:
    """Return the ASCII `unit` with superscripts and Greek letters."""
    typeset = re.sub(r"^\((.*)\)$", r"\1", re.sub(r"(\(.*\))\^0\.5", r"√\1", unit))
    for spelling, symbol in _UNIT_SYMBOLS.items():
        typeset = typeset.replace(spelling, symbol)
    return typeset
