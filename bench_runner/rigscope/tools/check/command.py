"""`rigscope check`. It must answer in three seconds, so the burn-in is imported only on demand."""

import argparse
import os
from typing import Any

from rigscope.run import flags
from rigscope.run.options import RunOptions
from rigscope.system.exits import EXIT_FAILED, EXIT_OK
from rigscope.terminal.console import Terminal
from rigscope.tools.check import view
from rigscope.tools.check.clearing import clear_here, clear_nodes
from rigscope.tools.check.exporters import Exporters
from rigscope.tools.check.verdicts import Verdict, check_here, check_nodes
from rigscope.workloads.burn.settings import BurnSettings
from rigscope_exporter.common import values
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.config.options import (
    CONFIG_FILE,
    NODE_OPTIONS,
    OPTIONS,
    Config,
    load_config,
    mistyped_variables,
)

_FAILING = {"warning": {"warning", "critical"}, "critical": {"critical"}, "never": set()}
_SETTINGS = (
    CONFIG_FILE,
    *(option for option in OPTIONS if option.name == "web.listen-address"),
    *NODE_OPTIONS,
)
_BURN_SETTINGS = ("device", "matrix_size", "memory_mib")
_RUN_OPTIONS = ("data_dir", "push", "no_push", "name", "variant", "tag", "group")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [URL ...] [--burn TIME] [--clear CHECK] [options]"
    add = parser.add_argument
    add("urls", nargs="*", metavar="URL", help="Report on these exporters' nodes, not this one.")
    output = parser.add_mutually_exclusive_group().add_argument
    output("--json", action="store_true", help="Print one JSON object.")
    output("--brief", action="store_true", help="Print one line, such as the reason for a drain.")
    add(
        "--fail-on",
        type=str.lower,
        choices=_FAILING,
        default="warning",
        help="The least severity that exits 1. Default: warning",
    )
    action = parser.add_mutually_exclusive_group().add_argument
    action("--clear", metavar="CHECK", help="End this check's events, after the repair.")
    action(
        "--burn",
        type=flags.flag_type(_burn_seconds),
        metavar="TIME",
        help="Test every GPU under load for this long, such as 10min. Needs PyTorch.",
    )
    add("--no-exporter", action="store_true", help="Do not ask this node's exporter what it saw.")
    add(
        "--timeout",
        type=flags.flag_type(values.seconds(0.1, 15)),
        default=2.0,
        metavar="S",
        help="How long an exporter may take to answer. Default: 2",
    )
    flags.add_token_env(parser)
    _add_exporter_settings(parser.add_argument_group("the exporter's settings"))
    burn: Any = parser.add_argument_group("with --burn")
    flags.add_settings(burn, BurnSettings, _BURN_SETTINGS)
    flags.add_settings(burn, RunOptions, _RUN_OPTIONS)


def _burn_seconds(text: str) -> float:
    try:
        return values.seconds(0.01, 7 * 86_400)(text)
    except ValueError:
        raise ValueError("a time of at most 7 days, such as 90s or 10min") from None


def _add_exporter_settings(group: Any) -> None:
    for option in _SETTINGS:
        how: dict[str, Any] = {"metavar": "VALUE"}
        if option.parse is values.switch:
            how = {"action": "store_const", "const": "true"}
        help_text = f"{option.help} ({option.variable})".replace("%", "%%")
        group.add_argument(f"--{option.name}", dest=option.field, help=help_text, **how)


def run(options: argparse.Namespace) -> int:
    terminal = Terminal()
    given = {option: text for option in _SETTINGS if (text := vars(options)[option.field])}
    exporters = Exporters(options.push, options.token_env, options.timeout)
    if not options.burn:
        _refuse_burn_flags(options)
    if options.urls:
        _refuse_local_flags(options, [option.name for option in given])
        if options.clear:
            return clear_nodes(options.urls, options.clear, exporters, as_json=options.json)
        return _show(check_nodes(options.urls, exporters), options, terminal)

    for warning in mistyped_variables(os.environ):
        terminal.warn(warning)
    variables = {"RIGSCOPE_DATA_DIR": str(options.data_dir)} if _has_data_dir(options) else {}
    arguments = [
        f"--{option.name}" if option.parse is values.switch else f"--{option.name}={text}"
        for option, text in given.items()
    ]
    config = load_config(arguments, os.environ | variables)
    own = None if options.no_exporter else exporters
    if options.clear:
        return clear_here(config, options.clear, own, as_json=options.json)
    if options.burn:
        variables |= {option.variable: text for option, text in given.items()}
        return _burn(config, own, variables, options, terminal)
    return _show(check_here(config, own), options, terminal)


def _has_data_dir(options: argparse.Namespace) -> bool:
    return bool(options.data_dir != RunOptions().data_dir)


def _refuse_burn_flags(options: argparse.Namespace) -> None:
    """Otherwise a passive look could be taken for a test of that device."""
    for name in _BURN_SETTINGS:
        if vars(options)[name] != getattr(BurnSettings(), name):
            raise UsageError(f"--{name.replace('_', '-')} needs --burn, such as --burn 10min.")


def _refuse_local_flags(options: argparse.Namespace, names: list[str]) -> None:
    if options.burn:
        raise UsageError(
            "--burn tests only the node on which it runs, so it takes no URL. To test several "
            "nodes together, start it with torchrun."
        )
    if names:
        raise UsageError(
            f"--{names[0]} has no effect with a URL, because each exporter uses its own settings. "
            "Set it on that exporter."
        )


def _burn(
    config: Config,
    exporters: Exporters | None,
    variables: dict[str, str],
    options: argparse.Namespace,
    terminal: Terminal,
) -> int:
    from rigscope.tools.check import burn  # noqa: PLC0415 - slow to load

    chosen = {name: vars(options)[name] for name in _BURN_SETTINGS}
    settings = BurnSettings(duration=options.burn, **chosen)
    run_options = flags.settings_in(
        argparse.Namespace(**{name: vars(options)[name] for name in (*_RUN_OPTIONS, "debug")}),
        RunOptions,
    )[0]
    record = burn.run_burn(settings, run_options, variables, terminal)
    if record is None:  # another rank reports
        return EXIT_OK
    status = _show(burn.with_burn(check_here(config, exporters), record), options, terminal)
    if not (options.json or options.brief):
        terminal.show(burn.figures(record))
    return burn.status_if_unfinished(record) or status


def _show(verdict: Verdict, options: argparse.Namespace, terminal: Terminal) -> int:
    if options.json:
        terminal.show_json(verdict.as_json())
    elif options.brief:
        terminal.show_lines([view.one_line(verdict)])
    else:
        terminal.show(view.report(verdict, terminal.width))
    return EXIT_FAILED if verdict.status in _FAILING[options.fail_on] else EXIT_OK
