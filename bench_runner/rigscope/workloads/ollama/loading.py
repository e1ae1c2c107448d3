"""Unloads a model for a cold start, and leaves the server as it was found."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from rigscope.servers.ollama.api import Listed
from rigscope.servers.ollama.client import Client, OllamaError

_UNLOAD_SECONDS = 20.0
_FINAL_UNLOAD_SECONDS = 2.0  # short: the run is not saved yet, and the server may hang
_POLL_SECONDS = 0.1
_YEAR_SECONDS = 365 * 86_400


class ModelLoader:
    def __init__(self, client: Client, model: str, weights: str | None) -> None:
        self._client, self._model, self._weights = client, model, weights

    def find_loaded(self) -> Listed | None:
        """The loaded copy of this model's weights, which may be listed under another tag."""
        loaded = self._client.loaded()
        named = next((entry for entry in loaded if entry.name == self._model), None)
        return named or next(filter(self._shares_weights, loaded), None)

    @contextmanager
    def cold_start(self) -> Iterator[None]:
        """Unloads the model before and after the block, then reloads what the user had loaded."""
        before = self.find_loaded()
        if not self._unload():
            raise OllamaError(
                "The model did not unload, so it is in use. Stop Ollama's other clients."
            )
        interrupted = False
        try:
            yield
        except KeyboardInterrupt:
            interrupted = True
            raise
        finally:
            with suppress(OllamaError):  # the run's own outcome matters more
                # Unload by name, because a model that is still loading is not listed.
                self._client.ask_to_unload(self._model, _FINAL_UNLOAD_SECONDS)
                if not interrupted:
                    self._unload()
                    self._restore(before)

    def _shares_weights(self, entry: Listed) -> bool:
        with suppress(OllamaError):
            return bool(self._weights) and self._client.show(entry.name).weights == self._weights
        return False

    def _unload(self) -> bool:
        deadline = time.monotonic() + _UNLOAD_SECONDS
        while entry := self.find_loaded():
            if time.monotonic() > deadline:
                return False
            self._client.ask_to_unload(entry.name)
            time.sleep(_POLL_SECONDS)
        return True

    def _restore(self, before: Listed | None) -> None:
        """Loads again what the user had loaded, for as long as it would have stayed."""
        if before is None:
            return
        request: dict[str, object] = {"model": before.name}
        if before.context_length:
            request["options"] = {"num_ctx": before.context_length}
        if before.expires_at and before.expires_at.tzinfo:
            seconds = round((before.expires_at - datetime.now(UTC)).total_seconds())
            request["keep_alive"] = -1 if seconds > _YEAR_SECONDS else max(seconds, 0)
        self._client.generate(request)
