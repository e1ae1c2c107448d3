"""Runs a command as a whole program: its errors become one line and an exit status."""

import sys
from collections.abc import Callable

from rigscope.system import interrupts
from rigscope.system.exits import EXIT_FAILED, EXIT_INTERRUPTED, EXIT_USAGE
from rigscope.terminal.streams import forgiving
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.common.redact import redact_text


def run_program(command: Callable[[], int], *, debug: bool) -> int:
    interrupts.install()
    sys.stdout, sys.stderr = forgiving(sys.stdout), forgiving(sys.stderr)
    try:
        status = command()
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _report("Interrupted.", EXIT_INTERRUPTED)
    except Exception as error:
        if debug:
            raise
        if isinstance(error, UsageError):
            return _report(str(error), EXIT_USAGE)
        if interrupts.has_raised():
            return _report("Interrupted.", EXIT_INTERRUPTED)
        return _report(f"Unexpected {error!r}. Add --debug for the traceback.", EXIT_FAILED)
    finally:
        interrupts.ignore()
    return status


def _report(message: str, status: int) -> int:
    printable = "".join(c if c.isprintable() or c == "\n" else "?" for c in redact_text(message))
    sys.stderr.write(f"rigscope: {printable}\n")
    return status
