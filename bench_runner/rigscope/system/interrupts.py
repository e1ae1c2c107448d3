"""Turns Ctrl-C, SIGTERM and a closed terminal into KeyboardInterrupt, except while saving."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class _Gate:
    """Signals belong to the process, so there is one of these."""

    open = True
    pending = False
    has_raised = False


def _on_signal(*_: object) -> None:
    if not _Gate.open:
        _Gate.pending = True
        return
    _Gate.open = False  # an impatient second Ctrl-C must not cut the tidying up short
    _Gate.has_raised = True
    raise KeyboardInterrupt


def _on_unraisable(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops an exception in a finaliser, and importing a module runs many of those."""
    if isinstance(lost.exc_value, KeyboardInterrupt):
        _Gate.open = True
        threading.Timer(0.01, os.kill, [os.getpid(), signal.SIGTERM]).start()
    else:
        sys.__unraisablehook__(lost)


def install() -> None:
    sys.unraisablehook = _on_unraisable
    for number in _SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _on_signal)


def ignore() -> None:
    """For the very end, when Python would let a late signal replace the exit status."""
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)


@contextmanager
def held() -> Iterator[None]:
    """A signal that comes inside this block takes effect at its end."""
    was_open, _Gate.open = _Gate.open, False
    yield
    if was_open:
        _reopen()


@contextmanager
def allowed() -> Iterator[None]:
    """For the long part of a `held` block."""
    try:
        _reopen()
        yield
    finally:
        _Gate.open = False


def is_pending() -> bool:
    """Inside a `held` block: whether to wind up."""
    return _Gate.pending


def has_raised() -> bool:
    """A library that is being imported may turn the interrupt into an error of its own."""
    return _Gate.has_raised


def _reopen() -> None:
    _Gate.open = True
    if _Gate.pending:
        _Gate.pending = False
        _on_signal()
