"""Dated properties: lists of `{valid_from, value, id}`, newest first."""

from collections.abc import Hashable
from datetime import date

from flows.language.expressions import kinds
from flows.language.expressions.comparison import cannot_compare, identity
from flows.language.expressions.errors import Unfit
from flows.language.expressions.kinds import described, kind_of
from flows.language.expressions.moments import as_date
from flows.language.expressions.values import is_null, items
from flows.language.functions.dates import MOMENT, today
from flows.language.functions.declaration import DATA, FIELDS, ITEMS, TEXT, Function, Parameter, Setting
from flows.language.token import Token
from flows.message.values import Value

Entry = dict[str, Value]


def _start(entry: Value, setting: Setting) -> date:
    """The first day of an entry. "Since always" is the first day that there is."""
    if not isinstance(entry, dict) or not entry.keys() & {"valid_from", "value"}:
        raise Unfit(
            f"a dated property is a list of {{valid_from, value, id}}, but one item is {described(entry)} without them"
        )
    start = entry.get("valid_from")
    return date.min if start is None else as_date(start, setting.zone)


def _timeline(entries: list[Entry], wanted: Value) -> Hashable:
    ids = {identity(entry.get("id")): entry.get("id") for entry in entries}
    if identity(wanted) in ids or not ids:
        return identity(wanted)
    if wanted is not None:
        # A plain "no such timeline" would hide "7" against 7.
        if others := kinds.NULL.union(*map(kind_of, ids.values())) - kinds.NULL - kind_of(wanted):
            raise Unfit(cannot_compare(kind_of(wanted), others))
        return identity(wanted)
    if len(ids) > 1:
        raise Unfit(f"the property has {len(ids)} parallel timelines; name one by its id")
    return next(iter(ids))


def _as_of(setting: Setting, token: Token, entries: list[Entry], moment: date | None = None, id: Value = None) -> Value:
    day = today(setting, token) if moment is None else as_date(moment, setting.zone)
    starts = [_start(entry, setting) for entry in entries]
    timeline = _timeline(entries, id)
    begun = [
        (start, entry)
        for start, entry in zip(starts, entries, strict=True)
        if start <= day and identity(entry.get("id")) == timeline
    ]
    return max(begun, key=lambda pair: pair[0])[1].get("value") if begun else None


def _dated_put(
    setting: Setting, fields: dict[str, Value], name: str, value: Value, valid_from: date | None, id: Value = None
) -> dict[str, Value]:
    start = None if valid_from is None else as_date(valid_from, setting.zone).isoformat()
    new = {"valid_from": start, "value": value, "id": id}
    slot = (_start(new, setting), identity(id))
    kept = [entry for entry in items(fields.get(name)) if (_start(entry, setting), identity(entry.get("id"))) != slot]
    return {**fields, name: sorted([new, *kept], key=lambda entry: _start(entry, setting), reverse=True)}


_SINCE = Parameter(MOMENT.kinds | kinds.NULL, lambda value: None if is_null(value) else MOMENT.convert(value))

# fmt: off
DATED_FUNCTIONS = [
    Function(
        "as_of(property, date?, id?)", "The value that is in force on a day, by default today; else null.",
        'as_of([{valid_from: "2027-07-01", value: 5200}, {valid_from: null, value: 4800}], "2027-06-30")', "4800",
        _as_of, (ITEMS, MOMENT._replace(skippable=True), DATA), kinds.UNKNOWN, local=True, reads_token=True,
    ),
    Function(
        "dated_put(object, name, value, valid_from, id?)",
        "The object with an entry added to its property `name`, in place of any with the same day and id.",
        'dated_put({}, "salary", 5200, "2027-07-01")', '{salary: [{valid_from: "2027-07-01", value: 5200, id: null}]}',
        _dated_put, (FIELDS, TEXT, DATA, _SINCE, DATA), kinds.OBJECT, local=True,
    ),
]
# fmt: on
