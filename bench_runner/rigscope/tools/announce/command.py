"""`rigscope announce`."""

import argparse
import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from rigscope.run import flags
from rigscope.servers import environment
from rigscope.servers.configs.facts import model_facts
from rigscope.servers.configs.objects import plain
from rigscope.servers.engines import describe_server
from rigscope.servers.locality import remote_host
from rigscope.servers.ollama.address import server_address
from rigscope.system.exits import EXIT_OK, EXIT_USAGE
from rigscope.system.harmless_text import harmless_config
from rigscope.terminal.console import Terminal
from rigscope.terminal.tables import pairs
from rigscope.tools.announce.handle import DEFAULT_INTERVAL_SECONDS, do_not_track
from rigscope.tools.announce.messages import Subject
from rigscope.tools.announce.sender import Sender
from rigscope.workloads.serving.load.credentials import ServerAccess, user_headers
from rigscope.workloads.serving.load.session import open_session
from rigscope.workloads.serving.load.tls import Trust
from rigscope.workloads.serving.values import parse_header
from rigscope_exporter.common import values
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.config.file import read_document
from rigscope_exporter.records.deployment import LONGEST_INTERVAL_SECONDS


def configure(parser: argparse.ArgumentParser) -> None:
    label = flags.flag_type(values.label)
    parser.add_argument("name", type=label, help="A name for the deployment, unique on this host.")
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help="A Hugging Face config.json, or any YAML."
    )
    parser.add_argument(
        "--from-server",
        metavar="URL",
        help="Read the details from this Ollama, vLLM, SGLang, llama-server, TensorRT-LLM or TGI.",
    )
    parser.add_argument("--model", help="Which model to describe, if the server has several.")
    parser.add_argument(
        "--api-key-env",
        metavar="NAME",
        help="The environment variable that holds the server's API key. Default: RIGSCOPE_API_KEY",
    )
    parser.add_argument(
        "--header",
        action="append",
        default=[],
        metavar="NAME:VALUE",
        help="An extra HTTP header for the server.",
    )
    parser.add_argument(
        "--insecure", action="store_true", help="Do not verify the server's certificate."
    )
    flags.add_pairs(parser, "--set", "Runtime data to send. A number is published as a metric.")
    parser.add_argument(
        "--source",
        type=label,
        default="command",
        help="A tag that says what sent the announcement.",
    )
    parser.add_argument(
        "--interval",
        type=flags.flag_type(values.seconds(0.05, LONGEST_INTERVAL_SECONDS)),
        metavar="S",
        help=(
            f"Seconds between heartbeats. Default: {DEFAULT_INTERVAL_SECONDS:g}; with --once, a day"
        ),
    )
    parser.add_argument("--once", action="store_true", help="Send the description, and stop.")
    flags.add_push(parser)
    flags.add_data_dir(parser)
    flags.add_machine(parser)


def run(options: argparse.Namespace) -> int:
    terminal = Terminal()
    if do_not_track():
        terminal.warn("DO_NOT_TRACK is set, so nothing is announced and nothing is written.")
        return EXIT_OK
    if not options.name:
        raise UsageError("The name is empty. Give the deployment one, such as chat-70b.")
    url = environment.push_url(options.push)
    config = options.config and read_document(options.config)
    runtime = plain({key: _typed(text) for key, text in options.set or ()})
    # With --once no heartbeat follows, and a short interval would soon raise an alert.
    usual_seconds = LONGEST_INTERVAL_SECONDS if options.once else DEFAULT_INTERVAL_SECONDS
    sender = Sender(
        _subject(options, config),
        options.interval or usual_seconds,
        url,
        environment.token(),
        options.data_dir,
    )
    sender.probe_settings = flags.probe_settings(options)
    sender.beat(runtime)
    terminal.show([pairs({"deployment": sender.subject.name} | sender.subject.model)])
    if sender.journal_problem:
        terminal.warn(f"No copy is kept in {sender.journal}: {sender.journal_problem}.")
    else:
        terminal.note(f"Each message is copied to {sender.journal}.")
    _report(terminal, url, sender.problem)
    if options.once:
        return EXIT_USAGE if sender.problem else EXIT_OK
    try:
        problem = sender.problem
        while True:
            time.sleep(sender.pause_seconds)
            if (now := _beat(options, config, sender, runtime)) != problem:
                _report(terminal, url, problem := now)
    except KeyboardInterrupt:
        sender.close(runtime)
        raise


def _beat(options: argparse.Namespace, config: Any, sender: Sender, runtime: Any) -> str | None:
    """What went wrong, if anything. A server that does not answer gets no heartbeat."""
    try:
        sender.subject = _subject(options, config)
    except UsageError as error:
        return str(error)
    sender.beat(runtime)
    return sender.problem


def _report(terminal: Terminal, url: str, problem: str | None) -> None:
    if problem:
        terminal.warn(f"Not announced to {url}: {problem.rstrip('.')}.")
    else:
        terminal.note(f"Announced to {url}.")


def _subject(options: argparse.Namespace, config: Any) -> Subject:
    facts, elsewhere = model_facts(config), None
    if options.from_server:
        address = server_address(options.from_server, strict=True)
        url, headers = address.origin + address.path, tuple(map(parse_header, options.header))
        access = ServerAccess(url, options.api_key_env, headers, options.insecure)
        trust = Trust.from_environment(insecure=options.insecure)
        with open_session(address, user_headers(access, address), trust) as session:
            facts |= describe_server(session, url, options.model)
        elsewhere = remote_host(url)
    name, source = plain([options.name, options.source])
    hostname = options.hostname or elsewhere
    shown = harmless_config(plain(config))
    return Subject(name, source, facts, shown, None, hostname, is_local=not elsewhere)


def _typed(text: str) -> Any:
    with suppress(ValueError):
        if isinstance(value := json.loads(text.lower()), int | float):
            return value
    return text
