"""Runs a vendor's or the system's command-line tool, within a time limit."""

import os
import signal
import subprocess
from contextlib import suppress


def run_tool(command: list[str], timeout_seconds: float) -> str:
    """Its output. Raises OSError, TimeoutExpired or CalledProcessError."""
    pipe = subprocess.PIPE
    # Leaving this block waits for the tool to be gone, so that stuck ones cannot pile up.
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, start_new_session=True
    ) as process:
        try:
            output, errors = process.communicate(timeout=timeout_seconds)
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # its children too: it may be a script
            raise
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command, output, errors)
    return output.decode(errors="replace").strip()
