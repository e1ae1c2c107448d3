"""Chooses the model of a run, from --model, the server's list and the rows of a data set."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from rigscope.workloads.serving.settings import ServingSettings
from rigscope_exporter.common.errors import UsageError, did_you_mean

_MOST_SHOWN = 8


def with_model(settings: ServingSettings, listed: list[str] | None, url: str) -> ServingSettings:
    """A row's own model is used if the server has it, as with a mix of LoRA adapters."""
    named = _named_by_rows(settings)
    missing = [name for name in named if not is_listed(name, listed)]
    if missing and settings.model and len(missing) == len(named):
        return replace(settings, ignores_row_models=True)
    if missing:
        other = ", or send all rows to one model with --model" if missing == named else ""
        raise UsageError(
            f"The data set names models that {url} does not list: {shown_names(missing)}. "
            f"Load them on the server{other}."
        )
    if named and not settings.model and len(listed or ()) > 1 and _has_rows_without_model(settings):
        raise UsageError(
            "Some rows of the data set name no model. Choose theirs with --model, "
            f"from {shown_names(listed or ())}."
        )
    return replace(settings, model=settings.model or next(iter(named), None) or _only(listed, url))


def subject_of(settings: ServingSettings) -> str:
    named = [] if settings.ignores_row_models else _named_by_rows(settings)
    models = list(dict.fromkeys([settings.model or "", *named]))
    return models[0] if len(models) == 1 else f"{models[0]} and {len(models) - 1} more"


def notes_on_models(settings: ServingSettings, listed: list[str] | None) -> Iterator[str]:
    model, named = settings.model or "", _named_by_rows(settings)
    if listed and not is_listed(model, listed):
        yield f"The server does not list {model}.{did_you_mean(model, listed)}"
    if settings.ignores_row_models:
        yield f"The server has none of the data set's models, so all rows are sent to {model}."
    elif named and named != [model]:
        yield "Each row is sent to the model that it names."
        if _has_rows_without_model(settings):
            yield f"A row that names no model is sent to {model}."


def _has_rows_without_model(settings: ServingSettings) -> bool:
    dataset = settings.open_dataset()
    return bool(dataset and dataset.description.has_rows_without_model)


def _named_by_rows(settings: ServingSettings) -> list[str]:
    dataset = settings.open_dataset()
    return list(dataset.description.models) if dataset else []


def is_listed(name: str, listed: list[str] | None) -> bool:
    """A server without a list may have any model."""
    return not listed or name in listed or f"{name}:latest" in listed


def _only(listed: list[str] | None, url: str) -> str:
    if not listed:
        raise UsageError(
            f"{url} lists no model at /v1/models. Check --url, or name one with --model."
        )
    if len(listed) > 1:
        raise UsageError(
            f"{url} has {len(listed)} models ({shown_names(listed)}). Choose with --model."
        )
    return listed[0]


def shown_names(names: Sequence[str]) -> str:
    return ", ".join(names[:_MOST_SHOWN]) + (", ..." if len(names) > _MOST_SHOWN else "")
