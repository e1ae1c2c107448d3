"""Puts the images that a row names into its messages. It never fetches a URL."""

import base64
import re
from pathlib import Path
from typing import Any

from rigscope.workloads.serving.inputs.field_values import structure_of
from rigscope.workloads.serving.inputs.turns import Message

MOST_IMAGE_BYTES = 32 << 20

_SIGNATURES = {
    "png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "jpeg": re.compile(rb"\xff\xd8\xff"),
    "gif": re.compile(rb"GIF8[79]a"),
    "webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
}
_URL = re.compile(r"https?://|data:image/", re.IGNORECASE)
_BASE64_STARTS = ("iVBORw0KGg", "/9j/")  # of PNG and JPEG
_PLACEHOLDER = re.compile(r"\n?<image>\n?")


def image_urls(value: Any, folder: Path) -> list[str]:
    """`value` is a path, a URL, bytes, an object that holds one of those, or a list of them."""
    if isinstance(value, str) and value.startswith('["'):
        value = structure_of(value, "image")
    if isinstance(value, list):
        return [url for item in value for url in image_urls(item, folder)]
    if isinstance(value, dict):
        keys = [key for key in ("bytes", "url", "path", "contents") if value.get(key)]
        value = value[keys[0]] if keys else None
        return image_urls(value, folder)
    if isinstance(value, bytes):
        return [_data_url(value, "the image")]
    if not isinstance(value, str):
        raise ValueError("an image must be a path, a URL or bytes")  # noqa: TRY004 - bad input
    return [_url_for(value.strip(), folder)] if value.strip() else []


def _url_for(name: str, folder: Path) -> str:
    if _URL.match(name):
        return name
    if name.startswith(_BASE64_STARTS):
        return _data_url(base64.b64decode(name), "the image")
    path = folder / name.removeprefix("file://")
    label = f"the image {str(path)[:200]!r}"
    try:
        if not path.is_file():
            raise ValueError(
                f"{label} is not a file. A path starts at the data set's folder. "
                "To send no images, add --column image="
            )
        with path.open("rb") as file:
            return _data_url(file.read(MOST_IMAGE_BYTES + 1), label)
    except OSError as error:
        raise ValueError(f"cannot read {label}: {error.strerror}") from None


def _data_url(data: bytes, label: str) -> str:
    kind = next((kind for kind, start in _SIGNATURES.items() if start.match(data)), None)
    if not kind:
        raise ValueError(f"{label} is not a PNG, JPEG, GIF or WebP image, so it is not sent")
    if len(data) > MOST_IMAGE_BYTES:
        raise ValueError(f"{label} is over {MOST_IMAGE_BYTES >> 20} MiB. Make it smaller")
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def with_images(messages: list[Message], urls: list[str], folder: Path) -> list[Message]:
    """Each `<image>` mark takes the next URL. The user's first message takes those left over."""
    waiting = list(urls)
    messages = [_with_marks_filled(message, waiting, folder) for message in messages]
    first = next((message for message in messages if message["role"] == "user"), None)
    if waiting and first:
        first["content"] = [*_parts(first.get("content")), *map(_image_part, waiting)]
    return messages


def _with_marks_filled(message: Message, waiting: list[str], folder: Path) -> Message:
    content = message.get("content")
    if isinstance(content, list):
        return message | {"content": [_filled_part(part, waiting, folder) for part in content]}
    if not (waiting and message["role"] == "user" and isinstance(content, str)):
        return message
    text, marks = _PLACEHOLDER.subn("\n", content)
    images = [_image_part(waiting.pop(0)) for _ in range(min(marks, len(waiting)))]
    return message | {"content": [*_parts(text.strip()), *images]} if images else message


def _filled_part(part: Any, waiting: list[str], folder: Path) -> Any:
    if not (isinstance(part, dict) and part.get("type") in ("image", "image_url")):
        return part
    named = part.get("image_url") or part.get("image") or part.get("url")
    if urls := image_urls(named or "", folder):
        options = named if isinstance(named, dict) and "url" in named else {}
        return {"type": "image_url", "image_url": options | {"url": urls[0]}}
    if not waiting:
        raise ValueError("a message has a place for an image, but the row names no image for it")
    return _image_part(waiting.pop(0))


def _parts(content: Any) -> list[Any]:
    if isinstance(content, list):
        return content
    return [{"type": "text", "text": content}] if content else []


def _image_part(url: str) -> dict[str, Any]:
    return {"type": "image_url", "image_url": {"url": url}}


def has_image(message: Message) -> bool:
    parts = _parts(message.get("content"))
    return any(isinstance(part, dict) and part.get("type") == "image_url" for part in parts)
