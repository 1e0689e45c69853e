"""What answers hold. These describe the schema; the views fill them from the functions that the commands use."""

from typing import Any

from rest_framework import serializers as form


def _text(**options: Any) -> form.Field:
    return form.CharField(allow_blank=True, **options)


def _maybe(**options: Any) -> form.Field:
    return _text(allow_null=True, **options)


def _texts(**options: Any) -> form.Field:
    return form.ListField(child=_text(), **options)


def _objects(**options: Any) -> form.Field:
    return form.ListField(child=form.DictField(), **options)


class Finding(form.Serializer):
    file = _text()
    line = form.IntegerField()
    column = form.IntegerField()
    end_line = form.IntegerField(help_text="0 where only the start is known.")
    end_column = form.IntegerField()
    severity = form.ChoiceField(["error", "warning"])
    message = _text()


class FieldError(form.Serializer):
    field = _text()
    message = _text()


class Problem(form.Serializer):
    type = _text()
    title = _text()
    status = form.IntegerField()
    detail = _text()
    kind = _text()
    errors = FieldError(many=True, required=False)
    findings = Finding(many=True, required=False)
    count = form.IntegerField(required=False, help_text="The number to confirm.")


class Tenant(form.Serializer):
    slug = _text()
    retention_days = form.IntegerField()
    key = form.DictField(help_text="The `id`, `name`, `can` and `flows` of the key that asked.")


class Flow(form.Serializer):
    name = _text()
    live = form.IntegerField(allow_null=True)
    canary = form.IntegerField(allow_null=True)
    canary_percent = form.IntegerField(allow_null=True)
    canary_note = _text(help_text="Why the last canary was withdrawn.")
    paused = form.BooleanField(help_text="It accepts messages, but its queue rests.")


class FlowInFull(Flow):
    figures = _objects(help_text="While there is a canary: the live version's figures, then the canary's.")


class Version(form.Serializer):
    version = form.IntegerField()
    live = form.BooleanField()
    canary = form.IntegerField(allow_null=True, help_text="Its percentage, if it is the canary.")
    published = form.DateTimeField()
    author = _text()
    digest = _text()
    includes = _texts()


class VersionInFull(Version):
    source = _text()
    files = _texts()


class PublishedFlow(form.Serializer):
    flow = _text()
    version = form.IntegerField()
    new = form.BooleanField()
    canary = form.IntegerField(allow_null=True)
    summary = _text()


class Published(form.Serializer):
    flows = PublishedFlow(many=True)
    findings = Finding(many=True)
    notes = _texts()


class Comparison(form.Serializer):
    flow = _text()
    compared = form.IntegerField()
    differing = form.IntegerField()
    guessed = form.IntegerField()
    skipped = form.DictField(child=form.IntegerField())
    groups = _objects()


class Delivery(form.Serializer):
    id = _text()
    tenant = _text()
    flow = _text()
    version = form.IntegerField()
    door = _text()
    outcome = _text()
    status = form.IntegerField()
    started = form.DateTimeField()
    ms = form.FloatField()
    swallowed = form.BooleanField()
    dedup_key = _maybe()
    correlation_key = _maybe()
    message = _maybe()
    parent = _maybe()


class DeliveryInFull(Delivery):
    """All that `farend journal show --json` prints. A body is text, so its numbers keep every digit."""

    received = form.DictField(allow_null=True)
    steps = _objects()
    calls = _objects()
    answer = form.DictField(allow_null=True)
    error = form.DictField(allow_null=True)
    decisions = _objects(help_text="What people have decided about its message.")


class DeadLetter(form.Serializer):
    id = _text()
    tenant = _text()
    flow = _text()
    state = _text()
    outcome = _maybe()
    attempts = form.IntegerField()
    since = form.DateTimeField()
    delivery = _maybe()
    reason = _maybe()
    writes = _objects(help_text="The `step` and the `kind` of each write that waits for a person.")


class QueuedMessage(form.Serializer):
    id = _text()
    tenant = _text()
    flow = _text()
    state = _text()
    attempts = form.IntegerField()
    accepted = form.DateTimeField()
    due = form.DateTimeField(allow_null=True, help_text="Null if it runs, or waits for something else than a time.")
    reason = _text()
    behind = _maybe(help_text="The message that holds back those of its order key.")
    delivery = _maybe(help_text="Its last attempt.")


class Counts(form.Serializer):
    changed = form.IntegerField()
    left = form.IntegerField(help_text="Those that matched, and were left alone.")


class FarEnd(form.Serializer):
    id = form.IntegerField()
    tenant = _text()
    name = _text(help_text="An origin, or CONNECTOR/CONNECTION.")
    state = _text()
    since = form.DateTimeField()
    waiting = form.IntegerField()
    error = _maybe()
    failed = form.DateTimeField(allow_null=True, help_text="The time of that error.")


class Correlation(form.Serializer):
    key = _maybe(help_text="As the journal shows it, while the journal has the delivery that opened it.")
    flow = _text()
    state = _text()
    deadline = form.DateTimeField()
    ended = form.DateTimeField(allow_null=True)
    opener = _text()
    closer = _maybe()


class Connection(form.Serializer):
    tenant = _text()
    connector = _text()
    name = _text()
    default = form.BooleanField()
    auth = _text()
    scopes = _texts()
    options = form.DictField()
    fields = form.DictField()
    secrets = _texts(help_text="Their names only.")
    base_url = _maybe()
    rate_limit = _maybe()
    problem = _maybe()


class AuditEntry(form.Serializer):
    id = form.IntegerField()
    time = form.DateTimeField()
    tenant = _text()
    actor = _text()
    via = _text()
    action = _text()
    subject = _text()
    flow = _text()
    detail = _text()


def page_of(row: type[form.Serializer]) -> type[form.Serializer]:
    fields = {"results": row(many=True), "next": _maybe(help_text="The address of the next page, if there is one.")}
    return type(f"{row.__name__}Page", (form.Serializer,), fields)
