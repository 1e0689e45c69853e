"""What is stored of a journal row's record: masked, cut to size, and no fuller than its log level.

`_prepared` does all of it. The shortcuts before it give None unless they are sure to hide as much.
"""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import sha256

from django.conf import settings

from flows.delivery.recording.record import ErrorRecord, Notes, Part, Record, compressed, encode_record, parts_of
from flows.delivery.recording.trace import Extras, Trace
from flows.engine.errors import FlowError
from flows.language.program import Program
from flows.message import json
from flows.message.body import Body
from flows.message.errors import MessageError
from flows.message.masking import MASK, Masker
from flows.message.masking.escapes import squeezed
from flows.message.masking.known import LONGEST_MATCHED, spellings
from flows.message.values import Value
from tenants.crypto import seal

BODY_LIMIT: int = settings.FAREND_JOURNAL_BODY_LIMIT
# Once a row has shown this many bytes of bodies, each further one gets only its beginning.
ROW_LIMIT, SHORT_BODY = 16 * BODY_LIMIT, 1024
Keys = list[str | None]


def small(program: Program, trace: Trace, record: Record, keys: Keys) -> bytes:
    """For a record whose bodies together are within the limit of one. `keys` are masked in place."""
    if trace.extras is None and program.log_level != "minimal":
        whole = encode_record(record)
        if _hides_nothing(trace, _with_keys(whole, keys)):
            return whole
        if stored := _without_credentials(trace, record, keys, whole):
            return stored
    return _prepared(program, trace, record, keys)


def large(program: Program, trace: Trace, record: Record, keys: Keys) -> bytes:
    plain = trace.extras is None and program.log_level != "minimal" and _only_cut(trace, record, keys)
    return compressed(plain or _prepared(program, trace, record, keys))


def _with_keys(encoded: bytes, keys: Keys) -> bytes:
    return encoded + f"\n{keys[0]}\n{keys[1]}".encode() if keys[0] or keys[1] else encoded


def _hides_nothing(trace: Trace, data: bytes, shown: int | None = None) -> bool:
    joined = squeezed(data[:shown]) if trace.credentials else None
    for credential in trace.credentials:
        for sign in _signs_of(credential[:LONGEST_MATCHED]):
            if data.find(sign, 0, shown) >= 0 or (joined and joined.find(sign) >= 0):
                return False
    return trace.rules.quiet(data)


@lru_cache(maxsize=1024)
def _signs_of(credential: str) -> list[bytes]:
    """Each of its spellings, as in base64, holds one of these."""
    found = spellings(credential.encode(), ())
    return [each for each in found if not any(other in each for other in found - {each})]


def _without_credentials(trace: Trace, record: Record, keys: Keys, whole: bytes) -> bytes | None:
    """For a row whose only secrets are whole headers, as when the far end asks for a key."""
    masks = trace.rules.masks
    holders = [(part, part.headers) for part in parts_of(record) if any(masks(name) for name, _ in part.headers)]
    if not holders:
        return None
    masker = Masker(trace.rules)
    for credential in trace.credentials:
        masker.learn_secret(credential)
    for part, headers in holders:
        masker.learn_headers([pair for pair in headers if masks(pair[0])])
        part.headers = [pair for pair in headers if not masks(pair[0])]
    rest = _with_keys(encode_record(record), keys)
    for part, headers in holders:
        part.headers = headers
    if not (trace.rules.quiet(rest) and masker.surely_absent(rest)):
        return None
    for part, headers in holders:
        part.headers = [(name, MASK if value and masks(name) else value) for name, value in headers]
    record.unmasked = seal(whole)
    return encode_record(record)


def _only_cut(trace: Trace, record: Record, keys: Keys) -> bytes | None:
    """Each body is searched whole, since its end may name a value that its start shows."""
    parts = list(parts_of(record))
    bodies = [part.body for part in parts]
    for part in parts:
        part.body = b""
    rest = _with_keys(encode_record(record), keys)
    for part, body in zip(parts, bodies, strict=True):
        part.body = body
    distinct, shown = {id(body): body for body in bodies}.values(), max(BODY_LIMIT, SHORT_BODY) + 2 * LONGEST_MATCHED
    if not (_hides_nothing(trace, rest) and all(_hides_nothing(trace, body, shown) for body in distinct)):
        return None
    _cut(parts, bodies)
    return encode_record(record)


def _prepared(program: Program, trace: Trace, record: Record, keys: Keys) -> bytes:
    extras, parts = trace.extras, list(parts_of(record))
    minimal = program.log_level == "minimal"
    cut = any(len(part.body) > BODY_LIMIT for part in parts) or sum(len(part.body) for part in parts) > ROW_LIMIT
    whole = None if minimal or cut else encode_record(record)
    states = [(place, _part_of(body), assigns) for place, body, assigns in extras.states] if extras else []
    parts = [*parts, *(part for _, part, _ in states)]

    trace.masker = masker = Masker(trace.rules)
    for credential in trace.credentials:
        masker.learn_secret(credential)
    for url in (record.target, *(call.url for call in record.calls)):
        masker.learn_url(url)
    for part in parts:
        masker.learn_headers(part.headers)
        masker.learn_body(part.body, part.content_type)
    for assigns in (extras and extras.assigns, *(assigns for _, _, assigns in states)):
        masker.learn_value(assigns)

    record.target = masker.text(record.target)
    keys[:] = [key and masker.text(key) for key in keys]
    for call in record.calls:
        call.url, call.error = masker.text(call.url), call.error and masker.text(call.error)
    _show(parts, masker, minimal)
    if extras is not None:
        record.notes = _notes(extras, states, masker, program.persist)
    if whole is not None and masker.changed:
        record.unmasked = seal(whole)
    return encode_record(record)


def _part_of(body: Body) -> Part:
    try:
        return Part([], body.content_type, body.raw)
    except MessageError as error:
        return Part([], "text/plain", f"This message cannot be written out: {error}".encode())


def _show(parts: list[Part], masker: Masker, minimal: bool) -> None:
    # A body that is passed through is the same bytes in several parts.
    masked: dict[tuple[bytes, str], bytes] = {}
    most = max(BODY_LIMIT, SHORT_BODY)
    for part in parts:
        part.headers = masker.headers(part.headers)
        body, kind = part.body, part.content_type
        if minimal:
            part.body, part.size = b"", len(body)
        elif (body, kind) not in masked:
            masked[body, kind] = masker.beginning(body, kind, most) if len(body) > most else masker.body(body, kind)
    if not minimal:
        _cut(parts, [masked[part.body, part.content_type] for part in parts])


def _cut(parts: list[Part], shown: list[bytes]) -> None:
    """Give each part as much of what may be shown of its body as the row has room for."""
    room = ROW_LIMIT
    digests: dict[int, tuple[bytes, str]] = {}
    for part, text in zip(parts, shown, strict=True):
        body, limit = part.body, BODY_LIMIT if room > 0 else SHORT_BODY
        part.body = text
        if len(body) > limit:
            if id(body) not in digests:
                digests[id(body)] = body, sha256(body).hexdigest()
            part.body, part.size, part.digest = text[:limit], len(body), digests[id(body)][1]
        room -= len(part.body)


def _notes(
    extras: Extras, states: list[tuple[str, Part, dict[str, Value]]], masker: Masker, persist: Sequence[str]
) -> Notes:
    def error_record(error: FlowError) -> ErrorRecord:
        failures = [masker.text(failure) for failure in error.failures]
        return ErrorRecord(error.kind, masker.text(error.message), error.step, error.line, failures)

    def as_json(assigns: dict[str, Value]) -> str:
        try:
            text = json.encode(masker.value(assigns))
        except MessageError as error:
            return json.encode({"(not shown)": masker.text(str(error))}).decode()
        return text.decode() if len(text) <= BODY_LIMIT else f'{{"(not shown)":"{len(text)} bytes"}}'

    kept = {name: value for name, value in (extras.assigns or {}).items() if name in persist}
    return Notes(
        error_record(extras.error) if extras.error else None,
        error_record(extras.fault_error) if extras.fault_error else None,
        [error_record(error) for error in extras.swallowed],
        [(step, masker.text(line)) for step, line in extras.logs],
        as_json(kept) if kept else None,
        [(place, part, as_json(assigns)) for place, part, assigns in states],
        extras.calls_left_out,
    )
