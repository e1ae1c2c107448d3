"""The endpoints, by their name in --endpoint."""

from rigscope.workloads.serving.endpoints import chat, completions, embeddings, rerank

ENDPOINTS = {
    "chat": chat.ENDPOINT,
    "completions": completions.ENDPOINT,
    "embeddings": embeddings.ENDPOINT,
    "rerank": rerank.ENDPOINT,
}
