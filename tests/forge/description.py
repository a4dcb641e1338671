"""GitHub's own descriptions of its API, as the judge of what the mock hears and says."""

import json
import re
from functools import cache

import graphql
from jsonschema.exceptions import best_match
from openapi_schema_validator import OAS30Validator, oas30_format_checker

from tests.forge import install

# GitHub's guide gives these for every operation, and the description lists them for only a few.
ANYWHERE = (304, 401, 403, 429, 500, 502, 503)
_FORMATS = {"uri": "https://example.invalid/", "date-time": "2020-01-01T00:00:00Z", "email": "a@b.invalid"}
_EMPTY = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": []}


class Violation(Exception):
    pass


def _with_null(node):
    """GitHub calls an enum nullable, as for a check that still runs, and does not list null in it."""
    return node | {"enum": [*node["enum"], None]} if node.get("nullable") is True and "enum" in node else node


@cache
def _root():
    described = json.loads(install.OPENAPI.read_bytes(), object_hook=_with_null)
    return OAS30Validator(described, format_checker=oas30_format_checker)


@cache
def graphql_schema():
    return graphql.build_client_schema(json.loads(install.GRAPHQL.read_bytes()), assume_valid=True)


def _resolved(node):
    while "$ref" in node:
        _, _, kind, name = node["$ref"].split("/")
        node = _root().schema["components"][kind][name]
    return node


def _check(value, schema, what):
    if error := best_match(_root().evolve(schema=schema).iter_errors(value)):
        raise Violation(f"{what}: {error.json_path}: {error.message[:300]}")


@cache
def _paths():
    """Those with the fewest parameters first, since /issues/comments is not the issue called `comments`."""
    paths = sorted(_root().schema["paths"].items(), key=lambda each: each[0].count("{"))
    return [(re.compile(re.sub(r"{([^}]+)}", "([^/]+)", path)), path, item) for path, item in paths]


class Operation:
    """One request, which must be as described. `arguments` are those of its path and its query."""

    def __init__(self, method, path, query, body):
        self._what = f"{method} {path}"
        for pattern, template, item in _paths():
            if method.lower() in item and (found := pattern.fullmatch(path)):
                self._described = item[method.lower()]
                in_path = dict(zip(re.findall(r"{([^}]+)}", template), found.groups(), strict=True))
                break
        else:
            raise Violation(f"{self._what}: there is no such operation")
        self.id = self._described["operationId"]
        self.arguments = self._parameters("path", in_path) | self._parameters("query", query)
        self._check_body(body)

    def _parameters(self, place, given):
        listed = map(_resolved, self._described.get("parameters", ()))
        known = {each["name"]: each for each in listed if each["in"] == place}
        required = {name for name, each in known.items() if each.get("required")}
        if wrong := (given.keys() - known.keys()) | (required - given.keys()):
            raise Violation(f"{self._what}: unknown or missing in the {place}: {sorted(wrong)}")
        typed = {}
        for name, text in given.items():
            schema = _resolved(known[name]["schema"])
            typed[name] = int(text) if schema.get("type") == "integer" and text.isdigit() else text
            _check(typed[name], schema, f"{self._what}: {name}")
        return typed

    def _check_body(self, body):
        if "requestBody" in self._described:
            schema = _resolved(self._described["requestBody"]["content"]["application/json"]["schema"])
            _check(body, schema | {"additionalProperties": False}, self._what)
        elif body is not None:
            raise Violation(f"{self._what}: it takes no body")

    def reply(self, status, given):
        """`given`, with what else the description requires of such a reply."""
        described = _resolved(self._described["responses"].get(str(status), {}))
        if not described and status not in ANYWHERE:
            raise Violation(f"{self._what}: it never answers {status}")
        if given is None:
            if "content" in described:
                raise Violation(f"{self._what}: its {status} has a body")
            return None
        error = {"schema": {"$ref": "#/components/schemas/basic-error"}}
        schema = described.get("content", {}).get("application/json", error)["schema"]
        whole = _filled(schema, given)
        _check(whole, schema, f"the reply to {self._what}")
        return whole


def _filled(schema, given=...):
    schema = _resolved(schema)
    if given is None or (given is ... and schema.get("nullable")):
        return None
    if options := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        keys = given.keys() if isinstance(given, dict) else set()
        fitting = (each for each in options if keys <= _resolved(each).get("properties", {}).keys())
        return _filled(next(fitting, options[0]), given)
    if isinstance(given, list):
        return [_filled(schema["items"], each) for each in given]
    if isinstance(given, dict) or (given is ... and schema.get("type", "object") == "object"):
        given, properties = {} if given is ... else given, schema.get("properties", {})
        if unknown := given.keys() - properties.keys():
            raise Violation(f"{schema.get('title', 'a reply')} has no {sorted(unknown)}")
        names = dict.fromkeys([*schema.get("required", ()), *given])
        return {name: _filled(properties[name], given.get(name, ...)) for name in names}
    if given is not ...:
        return given
    return (
        schema["enum"][0] if "enum" in schema else _FORMATS.get(schema.get("format"), _EMPTY[schema["type"]])
    )


def execute(request, root):
    """Running a query on the schema holds both it and its answer to that."""
    schema, document = graphql_schema(), graphql.parse(request["query"])
    errors = graphql.validate(schema, document)
    if not errors:
        data, errors = graphql.execute_sync(schema, document, root, variable_values=request.get("variables"))
    if errors:
        raise Violation(f"GraphQL: {errors[0].message}")
    return {"data": data}
