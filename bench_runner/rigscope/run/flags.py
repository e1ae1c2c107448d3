"""Turns settings structs into argparse flags, and offers the flags that commands share."""

import argparse
import os
from collections.abc import Callable, Collection
from typing import Any

from rigscope.run import settings
from rigscope.run.options import NODE_FIELDS, RunOptions, parse_pair
from rigscope.run.settings import Field, S, Settings
from rigscope_exporter.probes.base import ProbeSettings

_RECORDING = ("data_dir", "push", "no_push", "name", "variant", "tag", "group")
_MACHINE = ("hostname", *(field.name for field in NODE_FIELDS))


def add_settings(
    parser: argparse.ArgumentParser, settings_type: type[Settings], names: Collection[str] = ()
) -> None:
    """A flag for each field, or for those that are named."""
    chosen = [field for field in settings.fields(settings_type) if not names or field.name in names]
    takes_names = any(field.option.positional for field in chosen)
    titles = dict.fromkeys(field.option.group for field in chosen if field.option.group)
    groups = {title: parser.add_argument_group(title) for title in titles}
    for field in chosen:
        if field.option.trailing:
            parser.set_defaults(trailing_field=field.name)
            continue
        how = _argument(field, follows_names=takes_names)
        if field.option.positional:
            as_names: dict[str, Any] = how | {"nargs": "*"}
            parser.add_argument(field.name, **as_names)
            how["help"] = f"The same as {field.option.metavar}."
        flags = filter(None, (f"--{field.flag}", field.option.also))
        groups.get(field.option.group, parser).add_argument(*flags, dest=field.name, **how)


def _argument(field: Field, *, follows_names: bool) -> dict[str, Any]:
    option, default = field.option, field.make_default()
    if field.is_switch:
        return {"action": "store_true", "help": option.help}

    def convert(text: str) -> Any:
        try:
            return field.convert(text)
        except ValueError as error:
            hint = _hint(text, follows_names=follows_names) if option.sweep else ""
            raise argparse.ArgumentTypeError(f"{error}{hint}") from None

    how: dict[str, Any] = {"type": convert, "metavar": option.metavar, "help": option.help}
    if default == ():
        return how | {"action": "append", "help": f"{option.help} May be repeated."}
    if default is not None:
        how["help"] += f" Default: {default}".replace("%", "%%")
    if option.sweep:
        return how | {"nargs": "+", "action": "extend"}
    return how | {"default": os.environ.get(option.variable) or default}


def _hint(text: str, *, follows_names: bool) -> str:
    if "," in text:
        return " (put spaces between values)"
    return " (names go before the flags)" if follows_names and text[:1].isalpha() else ""


def settings_in(options: argparse.Namespace, settings_type: type[S]) -> list[S]:
    """One struct for each combination of the swept values."""
    return settings.from_values(settings_type, vars(options))


def add_run_flags(parser: argparse.ArgumentParser, *, with_json: bool = True) -> None:
    """Those of every command that makes runs."""
    add_settings(parser, RunOptions, ["json", *_RECORDING] if with_json else _RECORDING)


def add_json(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, RunOptions, ["json"])


def add_data_dir(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, RunOptions, ["data_dir"])


def add_push(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, RunOptions, ["push"])


def add_token_env(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, RunOptions, ["token_env"])


def add_hostname(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, RunOptions, ["hostname"])


def add_machine(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, RunOptions, _MACHINE)


def add_from(parser: argparse.ArgumentParser, more_help: str) -> None:
    help_text = f"Data folders, exports, files of records or exporters' URLs. {more_help}"
    parser.add_argument(
        "--from", dest="sources", nargs="+", action="extend", metavar="DATA", help=help_text
    )


def add_anonymous(parser: argparse.ArgumentParser) -> None:
    help_text = "Leave out host and user names, serials, UUIDs, addresses and paths, for sharing."
    parser.add_argument("--anonymous", action="store_true", help=help_text)


def add_pairs(parser: Any, flag: str, help_text: str) -> None:
    how: dict[str, Any] = {
        "type": flag_type(parse_pair),
        "action": "append",
        "metavar": "KEY=VALUE",
    }
    parser.add_argument(flag, help=f"{help_text} May be repeated.", **how)


def push_url(options: argparse.Namespace) -> str | None:
    return RunOptions(push=options.push, no_push=options.no_push).push_url


def probe_settings(options: argparse.Namespace) -> ProbeSettings:
    given = {name: vars(options)[name] for name in ("data_dir", *_MACHINE)}
    return RunOptions(**given).probe_settings()


def flag_type(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    """Lets argparse use a parser whose ValueError says what the text must be."""

    def convert(text: str) -> Any:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"must be {error}, not {text[:80]!r}") from None

    return convert
