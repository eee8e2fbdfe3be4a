"""Follow a node's new name in the text of a model."""

import re
from contextlib import suppress

from dagwright.errors import DagwrightError
from dagwright.formula.history import list_source_columns
from dagwright.formula.read import read_formula
from dagwright.formula.write import make_column_term

_PROBE = "renamed_column"


def rename_column(model: str, old_name: str, new_name: str) -> str:
    """Replace each `old_name` that is a column, and not a keyword, a function or part of a longer name."""
    is_formula = bool(re.search("~(?!=)", model))
    boundary = r"[\w.\"']" if is_formula else r"[\w\"]"
    pattern = rf"`{re.escape(old_name)}`|(?<!{boundary}){re.escape(old_name)}(?![\w.\"'(]| *=[^=])"
    replacement = make_column_term(new_name)[0].label if is_formula else new_name
    if is_formula and not re.fullmatch(r"[^\W\d][\w.]*|`.*`", replacement):
        replacement = f"`{replacement}`"
    for match in reversed(list(re.finditer(pattern, model))):
        before, after = model[: match.start()], model[match.end() :]
        with suppress(DagwrightError):
            if _PROBE in list_source_columns(read_formula(before + _PROBE + after)):
                model = before + replacement + after
    return model
