"""Typed settings. One struct gives a command's flags, a suite's options, `params` and `case`."""

import functools
import itertools
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

import msgspec

from rigscope_exporter.common import values
from rigscope_exporter.common.errors import UsageError

_WITHOUT_UNIT: dict[str, Callable[[str], str]] = {"S": values.in_seconds, "SHARE": values.as_share}


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The settings of one run. Annotate each field that users can set with an `Option`."""

    def params(self) -> dict[str, Any]:
        return {k: v for k, v in msgspec.structs.asdict(self).items() if v is not None}

    def load(self) -> dict[str, Any]:
        """What must be equal for two runs to be compared."""
        keys = {field.name: field.option.case_key for field in fields(type(self))}
        found = {key: getattr(self, name) for name, key in keys.items() if key}
        return {key: value for key, value in found.items() if value is not None}

    def case(self) -> str:
        return ",".join(f"{key}={value}" for key, value in sorted(self.load().items()))


S = TypeVar("S", bound=Settings)


class Option(NamedTuple):
    """How users set a field. A `bool` is a switch, and a tuple's flag may be repeated."""

    help: str
    metavar: str = ""  # "S" also takes a unit of time, and "SHARE" a percentage
    case_key: str = ""  # its name in `case`, if it changes the load
    sweep: bool = False  # it takes several values, and each makes a run
    positional: bool = False  # it may also be given without its flag
    trailing: bool = False  # it is everything after `--`
    flag: str = ""  # without dashes, if it is not the field's name
    also: str = ""  # another flag for it
    variable: str = ""  # the environment variable that gives its default
    parse: Callable[[str], Any] | None = None  # its ValueError says what the text must be
    group: str = ""  # a heading in --help


class Field(NamedTuple):
    name: str
    annotation: Any
    make_default: Callable[[], Any]
    option: Option

    @property
    def flag(self) -> str:
        return self.option.flag or self.name.replace("_", "-")

    @property
    def is_switch(self) -> bool:
        return self.make_default() is False

    @property
    def takes_several(self) -> bool:
        return self.option.sweep or self.make_default() == ()

    def convert(self, text: str) -> Any:
        """One value from its text. The ValueError can follow the flag's name in a message."""
        if parse := self.option.parse or (values.switch if self.is_switch else None):
            try:
                return parse(text)
            except ValueError as error:
                raise ValueError(f"must be {error}, not {text[:80]!r}") from None
        if self.make_default() == ():
            return text
        number = _WITHOUT_UNIT.get(self.option.metavar, str)(text)
        number = f"0{number}" if re.fullmatch(r"\.\d+", number) else number
        try:
            return msgspec.convert(number, self.annotation, strict=False)
        except (msgspec.ValidationError, UnicodeError) as error:
            wanted = re.sub(r", got `str`|`| \| null", "", str(error))
            wanted = re.sub(r"\bint\b", "a whole number", wanted).replace("float", "a number")
            raise ValueError(f"{wanted.lower()}, not {text!r}") from None


@functools.cache
def fields(settings_type: type[Settings]) -> tuple[Field, ...]:
    """Those that users can set. The others are filled in by the workload's `plan`."""
    return tuple(
        Field(field.name, field.type, _default_maker(field), option)
        for field in msgspec.structs.fields(settings_type)
        for option in getattr(field.type, "__metadata__", ())
        if isinstance(option, Option)
    )


def _default_maker(field: msgspec.structs.FieldInfo) -> Callable[[], Any]:
    if field.default_factory is not msgspec.NODEFAULT:
        return field.default_factory  # type: ignore[no-any-return]
    return lambda: field.default


def from_texts(settings_type: type[S], texts: Iterable[tuple[str, str]]) -> list[S]:
    """From flags' names and values, as a suite gives them. Other structs' flags are ignored."""
    by_flag = {field.flag: field for field in fields(settings_type)}
    from_environment = [
        (flag, text)
        for flag, field in by_flag.items()
        if (text := os.environ.get(field.option.variable))
    ]
    found: dict[str, Any] = defaultdict(list)
    for flag, text in (*from_environment, *texts):
        if field := by_flag.get(flag):
            try:
                value = field.convert(text)
            except ValueError as error:
                raise UsageError(f"argument --{flag}: {error}.") from None
            found[field.name] = [*found[field.name], value] if field.takes_several else value
    return from_values(settings_type, found)


def from_values(settings_type: type[S], given: Mapping[str, Any]) -> list[S]:
    """One struct for each combination of the swept values. `given` is by the fields' names."""
    choices = {}
    for field in fields(settings_type):
        if (value := given.get(field.name)) in (None, []):
            continue
        if field.option.sweep:
            choices[field.name] = list(dict.fromkeys(value))
        else:
            choices[field.name] = [tuple(value) if isinstance(value, list) else value]
    return [
        settings_type(**dict(zip(choices, chosen, strict=True)))
        for chosen in itertools.product(*choices.values())
    ]
