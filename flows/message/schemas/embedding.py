"""A JSON Schema and the files that it refers to, as parts of one larger document."""

from typing import Any
from urllib.parse import urldefrag, urljoin

from flows.message.schemas.json_schema import JsonSchema


def embedded(schema: JsonSchema, name: str, place: str) -> dict[str, Any]:
    """The parts by name, `name` being the schema itself. References lead to `place` and a part's name."""
    parts: dict[int, tuple[str, str, Any]] = {}
    targets = {}
    for stored, document in schema.documents.items():
        address = _joinable(stored)
        address = urldefrag(urljoin(address, str(document.get("$id", "")))).url
        part = parts.setdefault(id(document), (f"{name}.{len(parts) + 1}" if parts else name, address, document))
        targets[_joinable(stored)] = targets[address] = part[0]

    def moved(value: Any, base: str) -> Any:
        if isinstance(value, list):
            return [moved(item, base) for item in value]
        if not isinstance(value, dict):
            return value
        copy = {key: moved(item, base) for key, item in value.items()}
        if isinstance(reference := value.get("$ref"), str):
            address, fragment = urldefrag(reference)
            if target := targets.get(urljoin(base, address)):
                is_anchor = fragment and not fragment.startswith("/")
                copy["$ref"] = f"#{fragment}" if is_anchor else f"{place}{target}{fragment}"
        return copy

    return {
        part: {key: value for key, value in moved(document, base).items() if key != "$id"}
        for part, base, document in parts.values()
    }


def _joinable(address: str) -> str:
    # urljoin leaves alone any scheme that it does not know.
    return address.replace("stored:", "file:", 1) if address.startswith("stored:") else address
