"""Writes a data set and opens it with the flags that a user would give."""

import itertools
import json
import shlex

import msgspec

from rigscope.run.settings import from_texts
from rigscope.workloads.serving.inputs.settings import DatasetSettings, check_dataset_settings

_NUMBERS = itertools.count()


def opened(path, flags=""):
    words = shlex.split(flags)
    texts = [(flag[2:], value) for flag, value in zip(words[::2], words[1::2], strict=True)]
    (settings,) = from_texts(DatasetSettings, [("dataset", str(path)), *texts])
    check_dataset_settings(settings)
    return settings.open_dataset()


def written(folder, content, suffix=""):
    """A list becomes JSON lines. Each file has a new name, because opened files are cached."""
    if isinstance(content, list):
        content = "".join(f"{json.dumps(row)}\n" for row in content)
    path = folder / f"data{next(_NUMBERS)}{suffix}"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def load_of(dataset, *share):
    """Each session as a list of its turns, without the fields that have their defaults."""
    return [list(map(_filled, session.turns)) for session in dataset.sessions(*share)]


def _filled(turn):
    fields, defaults = msgspec.to_builtins(turn), msgspec.to_builtins(type(turn)())
    return json.loads(json.dumps({k: v for k, v in fields.items() if v != defaults[k]}))


def said(role, content, **more):
    return {"role": role, "content": content, **more}
