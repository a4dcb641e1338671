"""The Jinja sandbox, and the check that a template uses only what it will be given."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from jinja2 import StrictUndefined, Template, TemplateSyntaxError, meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from foundry.config.validation import Where


class _Sandbox(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        # A field called `items` or `values` must win over the dict method of that name.
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)


SANDBOX = _Sandbox(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)


@lru_cache(maxsize=64)
def compiled(template: str) -> Template:
    return SANDBOX.from_string(template)


def variables_of(template: str) -> set[str]:
    return meta.find_undeclared_variables(SANDBOX.parse(template))


def check_syntax(template: str, where: Where) -> nodes.Template:
    try:
        tree = SANDBOX.parse(template)
        SANDBOX.compile(template)
    except TemplateSyntaxError as error:
        raise where.mistake(f"line {error.lineno} of the template: {error.message}") from None
    except (RecursionError, SyntaxError):
        raise where.mistake("the template is nested too deeply.") from None
    if list(meta.find_referenced_templates(tree)):
        raise where.mistake("a template cannot include, import or extend another file.")
    # Jinja leaves those inside an `if` until they are reached, which would be in the middle of a run.
    for use in tree.find_all(nodes.Filter):
        if use.name not in SANDBOX.filters:
            raise where.unknown("filter", use.name, SANDBOX.filters)
    for test in tree.find_all(nodes.Test):
        if test.name not in SANDBOX.tests:
            raise where.unknown("test", test.name, SANDBOX.tests)
    return tree


def check_template(template: str, examples: Mapping[str, Any], where: Where, advice: str) -> None:
    """`examples` holds a value of the right shape for each variable."""
    tree = check_syntax(template, where)
    guarded = _guarded(tree)
    allowed = {*examples, *(node.name for node in guarded if isinstance(node, nodes.Name))}
    if missing := meta.find_undeclared_variables(tree) - allowed:
        name = min(missing)
        hyphenated = [each for each in examples if each.replace("_", "-") in template and "_" in each]
        if meant := next((each for each in hyphenated if name in each.split("_")), None):
            raise where.mistake(f"Jinja reads a hyphen as a minus. Write {meant!r}.")
        raise where.unknown("variable", name, examples, advice)
    assigned = {name.name for name in tree.find_all(nodes.Name) if name.ctx != "load"}
    _example_of(tree, {name: examples[name] for name in examples.keys() - assigned}, guarded, where)


def _guarded(tree: nodes.Template) -> list[nodes.Node]:
    """The expressions that the template is ready to find undefined."""
    tests = [test.node for test in tree.find_all(nodes.Test) if test.name in ("defined", "undefined")]
    defaults = [use.node for use in tree.find_all(nodes.Filter) if use.name in ("default", "d")]
    return [node for node in (*tests, *defaults) if node]


def _example_of(node: nodes.Node, scope: dict[str, Any], guarded: list[nodes.Node], where: Where) -> Any:
    """Checks the fields used under `node`. Returns an example of its value, or None if that is unknown."""
    match node:
        case nodes.Name():
            return scope.get(node.name)
        case nodes.Getattr(node=owner, attr=key) | nodes.Getitem(node=owner, arg=nodes.Const(value=key)):
            value = _example_of(owner, scope, guarded, where)
            if isinstance(value, dict) and key in value:
                return value[key]
            if not isinstance(key, str):
                return value[0] if isinstance(value, list) else None
            if value is not None and not hasattr(value, key) and node not in guarded:
                raise where.unknown("field", key, value if isinstance(value, dict) else ())
            return None
        case nodes.For(target=nodes.Name(name=name)):
            items = _example_of(node.iter, scope, guarded, where)
            # Only records are followed: a scout's finding is text in the example, but may be an object.
            records = isinstance(items, list) and isinstance(items[0], dict)
            scope = scope | {name: items[0] if records else None}
    for child in node.iter_child_nodes():
        _example_of(child, scope, guarded, where)
    return None
