"""Imports the user's project while the component is built, and words its errors."""

import os
import sys
import traceback
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from ._projection import Projection

# componentize-py mounts the first folder of its Python path here.
PROJECT = "/0"
STANDARD_LIBRARY = "/python"
MOST_FRAMES = 8

# The standard library imports these on first use, when the sandbox no longer has files.
LAZY_MODULES = """
    _pylong _strptime copy heapq linecache warnings
    encodings.ascii encodings.latin_1 encodings.cp437 encodings.cp1252 encodings.utf_8_sig
    encodings.utf_16 encodings.utf_16_be encodings.utf_16_le
    encodings.utf_32 encodings.utf_32_be encodings.utf_32_le
    encodings.idna encodings.punycode encodings.unicode_escape encodings.raw_unicode_escape
    encodings.hex_codec encodings.base64_codec
"""


def load() -> Projection[Any, Any]:
    # Bytecode is neither left in the project nor taken from it.
    sys.dont_write_bytecode = True
    sys.pycache_prefix = "/nowhere"
    # Any later folder is some environment's site-packages, which the project does not pin.
    sys.path[:] = [STANDARD_LIBRARY, PROJECT, f"{PROJECT}/packages"]
    for name in LAZY_MODULES.split():
        import_module(name)
    if find_spec("projection") is None:
        raise ImportError("the project has no projection.py")
    values = vars(import_module("projection")).values()
    found = {value for value in values if isinstance(value, Projection)}
    if len(found) != 1:
        raise ImportError(f"projection.py should have one `@projection(…)`, but has {len(found)}")
    return found.pop()


def load_or_exit() -> Projection[Any, Any]:
    try:
        return load()
    except BaseException as error:
        hint = "; put it in the project with `pip install --target packages`"
        print(f"foldhost-error: {explain(error, hint)}\nfoldhost-error-end", file=sys.stderr)
        os._exit(1)


def explain(error: BaseException, import_hint: str) -> str:
    """The innermost line of the user's code, the error, and then that line's callers."""
    places = [
        f"{frame.f_code.co_filename.removeprefix(PROJECT + '/')}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_code.co_filename.startswith(PROJECT + "/")
    ]
    if isinstance(error, SyntaxError) and error.filename:
        places.append(f"{error.filename.removeprefix(PROJECT + '/')}:{error.lineno}")
    places = list(dict.fromkeys(reversed(places)))[:MOST_FRAMES]
    message = str(error)
    if places or not isinstance(error, ValueError | TypeError | ImportError):
        message = f"{type(error).__name__}: {message}".removesuffix(": ")
    if isinstance(error, ModuleNotFoundError):
        message += import_hint
    if places:
        message = "\n  called from ".join([f"{places[0]}: {message}", *places[1:]])
    if error.__cause__ is not None:
        message += f"\n  caused by {error.__cause__!r}"
    return message.encode(errors="backslashreplace").decode()
