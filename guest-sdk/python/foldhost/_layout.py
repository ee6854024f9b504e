"""A shortcut past the JSON parser, which is otherwise the largest cost of a fold.

A writer gives its events the same keys in the same order. In valid, compact JSON with no backslash,
a regular expression for one such layout reads just what the parser would, in half the time.
"""

import re
from collections.abc import Callable
from types import NoneType
from typing import Any

from ._record import Field, Values, compile_function

MOST_KEYS = 64
# By a value's type: its pattern, and the expression that converts the match.
# Whole numbers are kept short, since the parser refuses very long ones.
FORMS = {
    str: ('"({}[^"]*+)"', "{}"),
    int: ("({}-?[0-9]{{1,20}}+)", "int({})"),
    float: ("({}-?[0-9]++[.eE][-+.eE0-9]++)", "float({})"),
    bool: ("({}true|false)", "{} == 'true'"),
    NoneType: ("({}null)", "None"),
}


def shortcut(
    sample: dict[str, Any], fields: list[Field], otherwise: Callable[[str], Values]
) -> Callable[[str], Values]:
    """Reads text that is laid out as `sample`, whose values `fields` have accepted."""
    if len(sample) > MOST_KEYS or any(type(value) not in FORMS for value in sample.values()):
        return otherwise
    # As part of a pattern, such a key could match other keys, or a value.
    if any('"' in key for key in sample):
        return otherwise
    wanted = {field.name for field in fields}
    members = []
    groups: dict[str, str] = {}
    for key, value in sample.items():
        pattern = FORMS[type(value)][0].format("" if key in wanted else "?:")
        members.append(f'"{re.escape(key)}":{pattern}')
        if key in wanted:
            groups[key] = f"group{len(groups)}"
    values = [
        FORMS[type(sample[field.name])][1].format(groups[field.name])
        if field.name in sample
        else f"field{index}.absent()"
        for index, field in enumerate(fields)
    ]
    body = [
        r"if '\\' in text or (found := match(text)) is None: return otherwise(text)",
        f"[{', '.join(groups.values())}] = found.groups()",
        f"return ({', '.join(values)},)",
    ]
    match = re.compile(r"\{" + ",".join(members) + r"\}").match
    read: Callable[[str], Values] = compile_function(
        "text", body, fields, match=match, otherwise=otherwise
    )
    return read
