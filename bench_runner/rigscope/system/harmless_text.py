"""What may be recorded of a command line or a configuration that a user gave.

A secret can look like anything, so this lists what is harmless, and masks the rest.
"""

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any

from rigscope_exporter.common.redact import MASK, name_words


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# No value is harmless under a name that has one of these words.
_SECRET_NAMES = _words(
    "key apikey token secret password passwd pass passphrase passcode pw pwd pin otp totp mfa code "
    "auth credential credentials cookie session signature salt login user account card license"
)
# By the last word of a name: those that take a count, and those that take a name or a path.
_NUMBER_NAMES = _words(
    "size batch bs steps step epochs iters iterations samples tokens len length seed port count "
    "prompts requests workers threads layers dim interval timeout seconds duration warmup context "
    "ctx concurrency rate lr limit every freq"
)
_TEXT_NAMES = _words(
    "model tokenizer dataset config cfg dir path file output checkpoint ckpt device devices gpus "
    "dtype precision quantization backend engine mode type types method format policy strategy "
    "optimizer optim scheduler algo algorithm act activation arch architecture architectures "
    "version revision level task parser impl implementation scheme role partition gres alias"
)
_NAMES_WITH_TAGS = _words("model gres gpus")
_SHELLS = _words("sh bash dash zsh ksh")
_COMMON_WORDS = _SHELLS | _words(
    "true false yes no on off none null auto all inf cpu gpu cuda rocm mps xpu nccl gloo mpi half "
    "float debug info warning error train training eval test tests bench benchmark serve run "
    "launch exec start build fit predict generate latency throughput env nice nohup time timeout "
    "sleep echo cd exit sudo taskset numactl srun mpirun mpiexec torchrun accelerate deepspeed uv "
    "poetry conda pytest make docker podman apptainer singularity vllm sglang ollama llama-bench "
    "llama-cli llama-server curl"
)
# With one dash, any other word could be a letter and its value, as in `-pSECRET`.
_ONE_DASH_FLAGS = (
    _SECRET_NAMES | _NUMBER_NAMES | _TEXT_NAMES | _words("np ngl fa ub tp pp dp it lc ec vv xc")
)

_LONG_FLAG = re.compile(r"--(?=.{1,64}$)[a-z][a-z\d]*(?:[_.-][a-z\d]+|[A-Z][a-z]{2,})*")
_VARIABLE = re.compile(r"(?=.{1,64}$)(?:[A-Z_][A-Z\d_]*|\+{0,2}[a-z_][a-z\d_.]*)")
_COUNT_WITH_ITS_FLAG = re.compile(r"-[jnO]\d{1,3}")
_PYTHON = re.compile(r"python[\d.]{0,5}")
_COMMON_SHAPE = re.compile(
    rf"{_PYTHON.pattern}|(?:cuda|gpu|xpu):\d\d?|(?:b?float|[bt]f|fp|u?int)\d\d?|[-.&|;<>]{{0,2}}"
)
# Too short to be a PIN, a fraction, or a round number.
_PLAIN_NUMBER = re.compile(
    r"-?(?:\d{1,3}|\d{0,3}\.\d{1,8}|\d\d?0{2,9})(?:e[-+]?\d\d?)?(?:[kmgt]i?b?|ms|[smh%])?",
    re.IGNORECASE,
)
_POWERS_OF_TWO = frozenset(str(2**exponent) for exponent in range(10, 41))
_NUMBER = re.compile(r"-?\d{1,12}(?:\.\d+)?")
# No URL, with or without its scheme: a dot before the first slash makes a host's name.
_NAME_OR_PATH = re.compile(r"(?![\w-]+\.[\w.:-]+/|.*:/)[\w./~:,+-]{1,250}")
_FILE_SUFFIXES = _words(
    ".py .sh .bash .js .ts .rb .pl .r .jl .lua .ipynb .sbatch .slurm .yaml .yml .toml .json .jsonl "
    ".csv .parquet .txt .log .gguf .safetensors .onnx .pt .ckpt"
)
_MARKS = re.compile(r"<\w+>")  # what stands for a value that could not be copied


def harmless_command(words: Sequence[str]) -> list[str]:
    """The program, scripts, the names of flags and variables, and plainly harmless values."""
    program, *arguments = words
    if "=" in program:  # a variable's assignment, which only a shell would understand
        return list(_arguments(words))
    return [program, *_arguments(arguments, PurePath(program).name)]


def harmless_config(value: Any, name: str = "") -> Any:
    """A copy of JSON-like data in which only plainly harmless text is left."""
    if isinstance(value, dict):
        return {key: harmless_config(item, key) for key, item in value.items()}
    if isinstance(value, list):
        if any(isinstance(item, str) and item.startswith("-") for item in value):
            return list(_arguments(list(map(str, value))))
        return [harmless_config(item, name) for item in value]
    if isinstance(value, str):
        return value if _MARKS.fullmatch(value) else _value(value, name)
    # Only the bare word, since `experts_per_token` is a count.
    return MASK if type(value) is int and name.lower() in _SECRET_NAMES else value


def _arguments(words: Sequence[str], program: str = "") -> Iterator[str]:
    flag = ""  # the one that the next word may be the value of
    for word in words:
        name, equals, value = word.partition("=")
        is_long_flag = _LONG_FLAG.fullmatch(name)
        if _is_secret_name(flag) and not is_long_flag and not re.fullmatch(r"-[A-Za-z-]", word):
            yield MASK
        elif program in _SHELLS and re.fullmatch(r"-[a-z]?c", flag):
            yield _shell_line(word)
        elif _PYTHON.fullmatch(program) and flag == "-m":
            yield word if re.fullmatch(r"[\w.]+", word) else MASK
        elif is_long_flag or _is_short_flag(name):
            yield f"{name}={_value(value, name)}" if equals else word
            flag = "" if equals else word
            continue
        elif _VARIABLE.fullmatch(name) and value.strip("="):  # base64 only ends in `=`
            yield f"{name}={_value(value, name)}"
        elif re.match(r"-[A-Za-z]", word):
            yield word if _COUNT_WITH_ITS_FLAG.fullmatch(word) else word[:2] + MASK
        else:
            yield _value(word, flag)
        if _is_interpreter(last_part := word.rpartition("/")[2]):
            program = last_part
        elif not word.startswith("-"):
            program = ""  # what follows belongs to its script
        flag = ""


def _is_interpreter(word: str) -> bool:
    return word in _SHELLS or bool(_PYTHON.fullmatch(word))


def _is_short_flag(word: str) -> bool:
    return word.startswith("-") and (
        bool(re.fullmatch(r"-[A-Za-z]", word)) or word[1:] in _ONE_DASH_FLAGS
    )


def _shell_line(line: str) -> str:
    try:
        words = shlex.split(line)
    except ValueError:
        return MASK
    kept = list(_arguments(words))
    return line if kept == words else " ".join(kept)


def _is_secret_name(name: str) -> bool:
    return not _SECRET_NAMES.isdisjoint(name_words(name)[-1:])


def _value(text: str, name: str) -> str:
    words = name_words(name)
    if _is_secret_name(name):
        return MASK
    if all(map(_is_plain, text.split(","))):
        return text
    if not _SECRET_NAMES.isdisjoint(words):
        return MASK
    if _NUMBER.fullmatch(text) and not _NUMBER_NAMES.isdisjoint(words[-1:]):
        return text
    takes_text = not _TEXT_NAMES.isdisjoint(words[-1:]) or words[-2:] == ["model", "name"]
    path = PurePath(text)
    is_file = path.suffix.lower() in _FILE_SUFFIXES or _is_interpreter(path.name)
    # A colon separates a model from its tag. Elsewhere it may separate a user from a password.
    if ":" in text and _NAMES_WITH_TAGS.isdisjoint(words):
        return MASK
    return text if (takes_text or is_file) and _NAME_OR_PATH.fullmatch(text) else MASK


def _is_plain(text: str) -> bool:
    return bool(
        text.lower() in _COMMON_WORDS
        or text in _POWERS_OF_TWO
        or _COMMON_SHAPE.fullmatch(text)
        or _PLAIN_NUMBER.fullmatch(text)
    )
