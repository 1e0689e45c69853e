"""What has been taken from a claim of files. It is remembered for as long as the claim's folder may still be there.

A message's own row cannot tell: it expires, or is discarded, while its file may lie in processing/ for any time.
"""

from itertools import groupby

from msgspec import msgpack

from connectors.file_place import FilePlace
from flows.delivery.ids import key_digest
from flows.delivery.queue.admission import Admission, Duplicate, admit
from flows.delivery.queue.claims import Claim
from flows.delivery.store.session import Session
from flows.models import StoredValue
from tenants.crypto import seal, unseal

# A file's id, and the first and last of some neighbouring rows.
_Span = tuple[str, int, int]
# The latest are kept. A watcher goes on from the progress that it has noted, and does not offer older ones again.
_MOST_SPANS = 4096
# For a claim whose watcher stopped before it could say that it had finished.
_KEPT_SECONDS = 3650 * 86400.0
_NOT_TAKEN = ("busy", "parked")


def admit_unless_taken(session: Session, admissions: list[Admission]) -> list[Claim | Duplicate]:
    """As `admit`, for messages that have a `file_place`."""
    results = []
    for (_, claim), group in groupby(admissions, _claim_of):
        results += _admit_from(session, claim, list(group))
    return results


def _claim_of(new: Admission) -> tuple[str, str]:
    return new.full_name, new.file_place.claim if new.file_place else ""


def _admit_from(session: Session, claim: str, admissions: list[Admission]) -> list[Claim | Duplicate]:
    places = [new.file_place for new in admissions if new.file_place]
    tenant, scope = admissions[0].tenant, f"claim {admissions[0].full_name}"
    blank = StoredValue(key=key_digest(scope, claim), tenant=tenant, value=b"", expires=session.now + _KEPT_SECONDS)
    StoredValue.objects.bulk_create([blank], ignore_conflicts=True)
    stored = StoredValue.objects.filter(key=blank.key)
    sealed = stored.select_for_update().values_list("value", flat=True).first()
    spans = msgpack.decode(unseal(sealed), type=list[_Span]) if sealed else []

    new = _not_among(spans, places)
    results: list[Claim | Duplicate] = [Duplicate("same")] * len(admissions)
    for index, result in zip(new, admit(session, [admissions[index] for index in new]), strict=True):
        results[index] = result
        if not (isinstance(result, Duplicate) and result.verdict in _NOT_TAKEN):
            _add(spans, places[index])
    stored.update(value=seal(msgpack.encode(spans[-_MOST_SPANS:])))
    if places[0].finished:
        StoredValue.objects.filter(key=key_digest(scope, places[0].finished)).delete()
    return results


def _not_among(spans: list[_Span], places: list[FilePlace]) -> list[int]:
    lowest = min(place.row for place in places)
    taken: dict[str, list[range]] = {}
    for file, first, last in spans:
        if last >= lowest:
            taken.setdefault(file, []).append(range(first, last + 1))
    return [index for index, at in enumerate(places) if not any(at.row in span for span in taken.get(at.file, ()))]


def _add(spans: list[_Span], place: FilePlace) -> None:
    follows = spans and (spans[-1][0], spans[-1][2]) == (place.file, place.row - 1)
    spans.append((place.file, spans.pop()[1] if follows else place.row, place.row))
