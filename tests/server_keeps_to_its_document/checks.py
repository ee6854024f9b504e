"""Checks beside those of schemathesis, and a guard for what the run itself needs."""

import json
import os
import re
from typing import Any

import schemathesis
from schemathesis import Case, CheckContext, HookContext, Response

NOT_UNDERSTOOD = (
    "bad parameter",
    "bad JSON body",
    "there is no parameter",
    "there is no such path",
)
WHOLE_FLOAT = re.compile(r"\d(\.0\b|e\+\d)")


@schemathesis.hook
def before_call(ctx: HookContext, case: Case[Any], kwargs: dict[str, Any]) -> None:
    """schemathesis also takes names from the server's lists, where it finds its own."""
    path = case.path_parameters
    if case.method == "DELETE" and case.path.endswith("{tenant}"):
        if path["tenant"] in ("default", "limited"):
            path["tenant"] = "spare"
    elif path.get("id") == os.environ["ADMIN_TOKEN_ID"]:
        path["id"] = os.environ["SPARE_TOKEN_ID"]


@schemathesis.hook
def filter_case(ctx: HookContext, case: Case[Any]) -> bool:
    """An empty parameter counts as none, as in a form, so it is no invalid value."""
    is_valid = case.meta is None or case.meta.generation.mode.is_positive
    return is_valid or not any(value in ("", {}, []) for value in (case.query or {}).values())


@schemathesis.check
def no_storage_error(ctx: CheckContext, response: Response, case: Case[Any]) -> None:
    if response.status_code == 503 and response.json()["kind"] != "projection":
        raise AssertionError(response.text)


@schemathesis.check
def valid_requests_are_understood(ctx: CheckContext, response: Response, case: Case[Any]) -> None:
    is_valid = case.meta is not None and case.meta.generation.mode.is_positive
    if is_valid and response.status_code in (400, 404):
        detail = response.json()["detail"]
        # To JSON Schema 1.0 is an integer, and it has no way to rule that spelling out.
        has_whole_float = WHOLE_FLOAT.search(json.dumps(case.body, default=str))
        if detail.startswith(NOT_UNDERSTOOD) and not has_whole_float:
            raise AssertionError(detail)


@schemathesis.check
class EveryRouteIsReached:
    def __init__(self) -> None:
        self.statuses: dict[str, set[int]] = {}

    def after_response(self, ctx: CheckContext, response: Response, case: Case[Any]) -> None:
        self.statuses.setdefault(case.operation.label, set()).add(response.status_code)

    def after_run(self, ctx: CheckContext) -> None:
        missed = [route for route, seen in self.statuses.items() if seen <= {401, 403, 404, 405}]
        if missed:
            raise AssertionError(f"give these names that exist, in schemathesis.toml: {missed}")
