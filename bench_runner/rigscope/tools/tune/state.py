"""The trials so far. They are saved after each one, so that --resume can continue."""

import fcntl
import hashlib
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from rigscope.run.lifecycle import new_id
from rigscope.system.files import write_atomically
from rigscope.tools.tune.server import TOO_SLOW
from rigscope.tools.tune.space import Trial
from rigscope.tools.tune.spec import Spec
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.common.redact import redact


class _Saved(msgspec.Struct):
    experiment: str  # a digest of what the file asks for
    group_id: str
    seed: int
    trials: list[Trial] = []


class State:
    def __init__(self, path: Path, saved: _Saved) -> None:
        self._path, self._saved = path, saved
        self.group_id, self.seed, self.trials = saved.group_id, saved.seed, saved.trials

    def add(self, trial: Trial) -> None:
        self.trials.append(trial)
        with suppress(OSError):  # the runs report a full disk, and --resume would only repeat it
            write_atomically(self._path, msgspec.json.encode(self._saved))

    def new_log(self) -> Path:
        """Where a server writes until its trial has a run folder."""
        return self._path.with_name(f"{new_id()}.log").absolute()


@contextmanager
def open_state(
    spec: Spec, data_dir: Path, labels: object, group_id: str | None, *, resume: bool
) -> Iterator[State]:
    """There is one for each host, file and set of labels."""
    name = _digest([socket.gethostname(), spec.path.resolve(), labels])
    path = data_dir / "tunings" / f"{name}.json"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = path.with_suffix(".lock").open("ab")
    except OSError as error:
        raise UsageError(
            f"Cannot write to {path.parent}: {error.strerror}. Choose another --data-dir."
        ) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"{spec.path} is being tuned already. Wait for that to end.") from None
        except OSError:  # some network filesystems have no locks
            pass
        server, goal = spec.server, spec.goal._replace(threshold=0)
        parts = [server.command, server.env, server.url, spec.settings, spec.kind, spec.load, goal]
        fresh = _Saved(_digest(redact(parts)), group_id or new_id(), secrets.randbits(32))
        yield State(path, _earlier(path, fresh, spec) if resume else fresh)


def _earlier(path: Path, fresh: _Saved, spec: Spec) -> _Saved:
    try:
        saved = msgspec.json.decode(path.read_bytes(), type=_Saved)
    except FileNotFoundError:
        return fresh
    except (OSError, msgspec.DecodeError):
        raise UsageError(f"{path} cannot be read. Start again without --resume.") from None
    if saved.experiment != fresh.experiment:
        raise UsageError(
            f"{spec.path} has changed since it was last tuned, so the earlier trials no longer "
            "apply. Undo the change, or start again without --resume."
        )
    # The budget or the timeout may be longer this time.
    saved.trials = [t for t in saved.trials if not (t.cause or "").startswith(TOO_SLOW)]
    return saved


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
