"""Writing the mask over spans of bytes, and leaving the rest as it was."""

from flows.message.masking.escapes import Span

MASK = "***"
_NUMBER_BYTES = frozenset(b"0123456789.eE+-")


def merged(spans: list[Span]) -> list[Span]:
    result: list[Span] = []
    for start, end in sorted(spans):
        if result and start <= result[-1][1]:
            result[-1] = result[-1][0], max(end, result[-1][1])
        else:
            result.append((start, end))
    return result


def blank(data: bytes, spans: list[Span]) -> bytes:
    if not spans:
        return data
    blanked = bytearray(data)
    for start, end in spans:
        blanked[start:end] = b"*" * (end - start)
    return bytes(blanked)


def replace(data: bytes, spans: list[Span]) -> bytes:
    edges = [0, *(edge for span in spans for edge in span), len(data)]
    return MASK.encode().join(data[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def replace_in_json(data: bytes, spans: list[Span]) -> bytes:
    """Outside a string the mask takes the whole number and gets quotes, so that valid JSON stays valid."""
    quotes = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    pieces, done, counted, count = [], 0, 0, 0
    for start, end in spans:
        if end <= done:
            continue
        count, counted = count + quotes.count(b'"', counted, start), start
        in_string = count % 2
        while not in_string and start > done and data[start - 1] in _NUMBER_BYTES:
            start -= 1
        while not in_string and end < len(data) and data[end] in _NUMBER_BYTES:
            end += 1
        pieces += [data[done:start], MASK.encode() if in_string else f'"{MASK}"'.encode()]
        done = end
    return b"".join(pieces) + data[done:]
