"""Checks a value against the structure that a JSON schema describes.

Other keywords, such as `pattern` and `minimum`, are not checked, so they never reject a value.
"""

from typing import Any

_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "boolean": (bool,),
    "null": (type(None),),
    "number": (int, float),
    "integer": (int,),
}


def fits(value: Any, schema: Any, root: Any = None) -> bool:
    """`root` is where `$ref` looks. A schema that refers to itself may raise RecursionError."""
    if not isinstance(schema, dict):
        return schema is not False
    root = schema if root is None else root
    if value is None and schema.get("nullable"):
        return True
    return (
        _has_type(value, schema.get("type"))
        and value in (_list(schema.get("enum")) or [schema.get("const", value)])
        and _fits_other_schemas(value, schema, root)
        and _members_fit(value, schema, root)
    )


def _has_type(value: Any, names: Any) -> bool:
    found = int if isinstance(value, float) and value.is_integer() else type(value)
    return any(found in _TYPES.get(str(name), (found,)) for name in _list(names) or [names])


def _fits_other_schemas(value: Any, schema: dict[str, Any], root: Any) -> bool:
    choices = _list(schema.get("anyOf") or schema.get("oneOf")) or [True]
    required = [*_list(schema.get("allOf")), _referenced(schema.get("$ref"), root)]
    return any(fits(value, choice, root) for choice in choices) and all(
        fits(value, other, root) for other in required
    )


def _referenced(reference: Any, root: Any) -> Any:
    """None for a reference to another document, which is never fetched."""
    start, *names = str(reference).split("/")
    found = root if start == "#" else None
    for name in names:
        found = found.get(name) if isinstance(found, dict) else None
    return found


def _members_fit(value: Any, schema: dict[str, Any], root: Any) -> bool:
    if isinstance(value, list):
        items = value[len(_list(schema.get("prefixItems"))) :]
        return all(fits(item, schema.get("items"), root) for item in items)
    if not isinstance(value, dict):
        return True
    properties = schema.get("properties")
    properties = properties if isinstance(properties, dict) else {}
    others = None if "patternProperties" in schema else schema.get("additionalProperties")
    return all(str(name) in value for name in _list(schema.get("required"))) and all(
        fits(member, properties.get(name, others), root) for name, member in value.items()
    )


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
