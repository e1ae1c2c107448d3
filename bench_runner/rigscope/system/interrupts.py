"""Turns Ctrl-C, SIGTERM and a closed terminal into KeyboardInterrupt, except while saving."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class _State:
    """Signals belong to the process, so this state is global."""

    may_raise = True
    pending = False
    has_raised = False


def _on_signal(*_: object) -> None:
    if not _State.may_raise:
        _State.pending = True
        return
    _State.may_raise = False  # a second Ctrl-C must not interrupt the clean-up
    _State.has_raised = True
    raise KeyboardInterrupt


def _on_unraisable(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops an exception in a finaliser, and importing a module runs many of those."""
    if isinstance(lost.exc_value, KeyboardInterrupt):
        _State.may_raise = True
        threading.Timer(0.01, os.kill, [os.getpid(), signal.SIGTERM]).start()
    else:
        sys.__unraisablehook__(lost)


def install() -> None:
    sys.unraisablehook = _on_unraisable
    for number in _SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _on_signal)


def ignore() -> None:
    """Call this just before exiting, so that a late signal cannot change the exit status."""
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)


@contextmanager
def held() -> Iterator[None]:
    """A signal that comes inside this block takes effect at its end."""
    could_raise, _State.may_raise = _State.may_raise, False
    yield
    if could_raise:
        _resume()


@contextmanager
def allowed() -> Iterator[None]:
    """Lets signals through again during the long part of a `held` block."""
    try:
        _resume()
        yield
    finally:
        _State.may_raise = False


def is_pending() -> bool:
    """Inside a `held` block: whether a signal has arrived, so that the work should stop."""
    return _State.pending


def has_raised() -> bool:
    """A library that is being imported may turn the interrupt into an error of its own."""
    return _State.has_raised


def _resume() -> None:
    _State.may_raise = True
    if _State.pending:
        _State.pending = False
        _on_signal()
