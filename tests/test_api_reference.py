"""The API reference is current, and the public functions are typed and documented."""

import inspect
import re
import runpy
from pathlib import Path

import annotationlib
import pytest

GENERATOR = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "generate_api.py"))
FUNCTIONS = {
    name: value for name, value in GENERATOR["list_public_objects"]().items() if inspect.isfunction(value)
}


def test_page_matches_docstrings():
    assert GENERATOR["PAGE"].read_text("utf-8") == GENERATOR["render_page"](), "Run docs/generate_api.py."


@pytest.mark.parametrize("name", FUNCTIONS)
def test_public_function_types_and_documents_each_parameter(name):
    function = FUNCTIONS[name]
    signature = inspect.signature(function, annotation_format=annotationlib.Format.STRING)
    assert signature.return_annotation not in ("Any", signature.empty)
    for parameter in signature.parameters.values():
        assert re.search(rf"^\s*\**{parameter.name}:", function.__doc__, re.MULTILINE), parameter.name
        if parameter.kind is not parameter.VAR_KEYWORD:
            assert parameter.annotation not in ("Any", parameter.empty), parameter.name
