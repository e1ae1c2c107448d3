"""The endpoints, by their name in --endpoint."""

from rigscope.workloads.serving.endpoints import chat, completions

ENDPOINTS = {"chat": chat.ENDPOINT, "completions": completions.ENDPOINT}
