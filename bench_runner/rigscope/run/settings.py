"""A workload's settings: one struct gives its flags, its `params` and its `case`."""

import argparse
import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import inspect

from rigscope_exporter.common.values import as_share, in_seconds

_WITHOUT_UNIT: dict[str, Callable[[str], str]] = {"S": in_seconds, "SHARE": as_share}


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The settings of one run. Annotate each field with `option`."""

    def params(self) -> dict[str, Any]:
        return {k: v for k, v in msgspec.structs.asdict(self).items() if v is not None}

    def load(self) -> dict[str, Any]:
        """What must be equal for two runs to be compared."""
        values = {f.case_key: getattr(self, f.name) for f in fields(type(self)) if f.case_key}
        return {key: value for key, value in values.items() if value is not None}

    def case(self) -> str:
        return ",".join(f"{key}={value}" for key, value in sorted(self.load().items()))


S = TypeVar("S", bound=Settings)


def option(  # noqa: PLR0913 - the rest are keywords
    help_text: str,
    metavar: str,
    *,
    case_key: str = "",
    sweep: bool = False,
    positional: bool = False,
    trailing: bool = False,
    also: str = "",
) -> msgspec.Meta:
    """With `sweep`, the command line takes several values and makes one run for each.

    With `trailing`, it is all that follows `--`. A `bool` is a switch, and any other tuple's flag
    may be repeated. `also` is another name for its flag. The metavar `S` takes a unit of time, and
    `SHARE` a percentage.
    """
    extra = {"metavar": metavar, "case_key": case_key, "sweep": sweep, "positional": positional}
    extra |= {"trailing": trailing, "also": also}
    return msgspec.Meta(description=help_text, extra=extra)


class Field(NamedTuple):
    name: str
    annotation: Any
    default: Any
    help: str
    metavar: str
    case_key: str
    sweep: bool
    positional: bool
    trailing: bool
    also: str


def fields(settings_type: type[Settings]) -> Iterator[Field]:
    for field in msgspec.structs.fields(settings_type):
        meta = inspect.type_info(field.type)
        if not (isinstance(meta, inspect.Metadata) and meta.extra and meta.extra_json_schema):
            raise TypeError(f"{settings_type.__name__}.{field.name} is not annotated with option()")
        description = meta.extra_json_schema["description"]
        yield Field(field.name, field.type, field.default, description, **meta.extra)


def add_flags(parser: argparse.ArgumentParser, settings_type: type[Settings]) -> None:
    takes_names = any(field.positional for field in fields(settings_type))
    for field in fields(settings_type):
        if field.trailing:
            parser.set_defaults(trailing_field=field.name)
            continue
        flag = f"--{field.name.replace('_', '-')}"
        if field.default is False:
            parser.add_argument(flag, action="store_true", help=field.help)
            continue
        if field.default == ():
            help_text = f"{field.help} May be repeated."
            parser.add_argument(flag, action="append", metavar=field.metavar, help=help_text)
            continue
        default = "" if field.default is None else f" Default: {field.default}"
        how: dict[str, Any] = {
            "type": _converter(field, follows_names=takes_names and field.sweep),
            "metavar": field.metavar,
            "help": field.help + default,
        }
        if field.sweep:
            how |= {"nargs": "+", "action": "extend"}
        if field.positional:
            parser.add_argument(field.name, **{**how, "nargs": "*"})
            how["help"] = "The same."
        parser.add_argument(*filter(None, (flag, field.also)), **how)


def from_flags(options: argparse.Namespace, settings_type: type[S]) -> list[S]:
    """One struct for each combination of the swept values."""
    choices = {
        field.name: (
            list(dict.fromkeys(value))
            if field.sweep
            else [tuple(value) if isinstance(value, list) else value]
        )
        for field in fields(settings_type)
        if (value := getattr(options, field.name)) not in (None, [])
    }
    return [
        settings_type(**dict(zip(choices, values, strict=True)))
        for values in itertools.product(*choices.values())
    ]


def _converter(field: Field, *, follows_names: bool) -> Callable[[str], Any]:
    def convert(text: str) -> Any:
        number_text = _WITHOUT_UNIT.get(field.metavar, str)(text)
        number_text = f"0{number_text}" if re.fullmatch(r"\.\d+", number_text) else number_text
        try:
            return msgspec.convert(number_text, field.annotation, strict=False)
        except (msgspec.ValidationError, UnicodeError) as error:
            wanted = re.sub(r", got `str`|`| \| null", "", str(error))
            wanted = wanted.replace("int", "a whole number").replace("float", "a number")
            hint = " (names go before the flags)" if follows_names and text[:1].isalpha() else ""
            hint = " (put spaces between values)" if field.sweep and "," in text else hint
            raise argparse.ArgumentTypeError(f"{wanted.lower()}, not {text!r}{hint}") from None

    return convert
