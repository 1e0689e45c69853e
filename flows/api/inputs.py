"""What requests may hold."""

import base64
import posixpath
from collections.abc import Mapping
from typing import Any

from django.core import signing
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers as form

from connectors.connections.schemes import SCHEMES
from flows.delivery.queue import groups
from flows.delivery.queue.waiting import STATES
from flows.journal.search import read_since
from flows.language.expressions.errors import suggestion
from flows.models import FarEnd
from flows.models.correlation import CorrelationState
from flows.models.journal import Outcome
from flows.publishing.canaries import PERCENTS

MOST_ROWS = 1000
MOST_FLOWS = 1000
MOST_FILES = 5000
MOST_COMPARED = 10_000


class Strict(form.Serializer):
    # A misspelt `canary` must not make a version live for all.
    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, Mapping):
            for name in data:
                if name not in self.fields:
                    hint = suggestion(name[:100], self.fields) or f"; expected {', '.join(self.fields) or 'none'}"
                    raise form.ValidationError({name[:100]: f"no such field{hint}"})
        return super().to_internal_value(data)


@extend_schema_field({"type": "string"})
class Text(form.CharField):
    """Optional, and kept as it is."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**{"required": False, "allow_blank": True, "trim_whitespace": False, **options})

    def to_internal_value(self, data: Any) -> str:
        if not isinstance(data, str):
            self.fail("invalid")
        return data


class Paged(Strict):
    limit = form.IntegerField(min_value=1, max_value=MOST_ROWS, default=100)
    cursor = form.CharField(required=False, max_length=1000, help_text="From the `next` of the page before.")

    def validate_cursor(self, text: str) -> list[Any]:
        try:
            return signing.Signer(salt=self.context["path"]).unsign_object(text)
        except signing.BadSignature:
            raise form.ValidationError("no page of this list gave this cursor") from None


class OfFlow(Paged):
    flow = Text(max_length=200)


@extend_schema_field({"type": "string"})
class Moment(form.CharField):
    def __init__(self) -> None:
        super().__init__(required=False, max_length=50, help_text="Such as 2h or 2027-01-31T08:00Z.")

    def run_validation(self, data: Any = form.empty) -> float:
        try:
            return read_since(super().run_validation(data))
        except ValueError as error:
            raise form.ValidationError(str(error)) from error


class JournalQuery(OfFlow):
    outcome = form.ChoiceField(Outcome.values, required=False)
    key = Text(max_length=2000, help_text="A delivery's id, a message's id, a dedup key or a correlation key.")
    since = Moment()
    swallowed = form.BooleanField(default=False, help_text="Only deliveries in which a step's error was swallowed.")


class DeadLetterFilter(Strict):
    flow = Text(max_length=200)
    state = form.ChoiceField(groups.STATES, required=False)
    outcome = form.ChoiceField(Outcome.values, required=False)
    reason = Text(max_length=1000, help_text="Text that the reason contains.")
    until = Moment()


class DeadLetterQuery(Paged, DeadLetterFilter):
    pass


class QueueQuery(OfFlow):
    state = form.ChoiceField(STATES, required=False)
    reason = Text(max_length=1000, help_text="Text that the reason contains.")


class Choice(Strict):
    """Either `ids`, or filters or `all`."""

    ids = form.ListField(child=Text(max_length=100), required=False, min_length=1, max_length=MOST_ROWS)
    all = form.BooleanField(required=False)
    flow = Text(max_length=200, allow_blank=False)
    reason = Text(max_length=1000, allow_blank=False, help_text="Text that the reason contains.")

    def validate(self, given: dict[str, Any]) -> dict[str, Any]:
        filtered = given.get("all") or given.keys() - {"ids", "all", "step", "confirm"}
        if bool(filtered) == ("ids" in given):
            raise form.ValidationError("name the messages either by `ids`, or by filters or `all`")
        return given


class QueueChoice(Choice):
    state = form.ChoiceField(STATES, required=False)


class DeadLetterGroup(Choice, DeadLetterFilter):
    confirm = form.IntegerField(
        min_value=0, required=False, help_text="How many messages you mean. Without the right number, a 409 tells it."
    )


class DecidingGroup(DeadLetterGroup):
    step = Text(max_length=2000, help_text="Decides the write at this place in each message. * stands for all writes.")


class FarEndQuery(Paged):
    state = form.ChoiceField(FarEnd.State.values, required=False)


class CorrelationQuery(OfFlow):
    state = form.ChoiceField(CorrelationState.values, required=False)


class AuditQuery(OfFlow):
    actor = Text(max_length=200)
    action = Text(max_length=50, help_text="Such as flow.published, or just flow.")


class Content(Strict):
    """Either `text`, or the bytes in `base64`."""

    text = Text()
    base64 = Text()

    def validate(self, given: dict[str, Any]) -> dict[str, Any]:
        if ("text" in given) == ("base64" in given):
            raise form.ValidationError("give either `text` or `base64`")
        if "text" in given:
            return given | {"content": given["text"].encode()}
        try:
            return given | {"content": base64.b64decode("".join(given["base64"].split()), validate=True)}
        except ValueError:
            raise form.ValidationError({"base64": "this is not base64"}) from None


class File(Content):
    """Either `text`, or the bytes in `base64`. A flow finds other files by their paths from its own folder."""

    name = form.CharField(max_length=1000, trim_whitespace=False, help_text="A path, with / between folders.")


class Upload(Strict):
    flows = File(many=True, min_length=1, max_length=MOST_FLOWS)
    files = File(many=True, required=False, max_length=MOST_FILES, help_text="Schemas, stylesheets and the like.")

    def validate_files(self, files: list[dict[str, Any]]) -> dict[str, bytes]:
        by_path = {posixpath.normpath(file["name"]): file["content"] for file in files}
        if len(by_path) < len(files):
            raise form.ValidationError("two files have the same name")
        return by_path


class Publication(Upload):
    canary = form.IntegerField(
        min_value=PERCENTS[0], max_value=PERCENTS[-1], required=False, help_text="A percentage of the traffic."
    )


class DryRun(Upload):
    """The first flow is run. Others stand in for the live flows of their names."""

    body = Content(required=False)
    content_type = Text(max_length=200)
    headers = form.DictField(child=Text(), required=False)
    query = Text()
    params = form.DictField(child=Text(), required=False)
    assigns = form.DictField(required=False)
    live_reads = form.BooleanField(default=False, help_text="Really make the calls that only read.")


class Comparing(Upload):
    """The first flow is run. Others stand in for the live flows of their names."""

    last = form.IntegerField(min_value=1, max_value=MOST_COMPARED, default=100)


class Rollback(Strict):
    to = form.IntegerField(min_value=1, max_value=2**31 - 1, required=False, help_text="A version's number.")


class GivenReply(Content):
    """What the far end answered: either `text`, or the bytes in `base64`."""

    content_type = form.CharField(max_length=200, default="application/json")
    status = form.IntegerField(min_value=200, max_value=599, default=200)
    headers = form.DictField(child=Text(), required=False)
    step = Text(max_length=2000, help_text="The write's place, such as each[3]/send, if several lack a reply.")


class Deciding(Strict):
    step = Text(max_length=2000, help_text="The write's place, if several are in doubt. * stands for all of them.")


class Resolution(Deciding):
    reply = GivenReply(required=False, help_text="Needed only if the flow reads the reply that was lost.")


class Forcing(Strict):
    force = form.BooleanField(default=False, help_text="Go on although live flows need the connection.")


class ConnectionEdit(Strict):
    """What is not named stays as it is. Empty text takes a setting or a secret away."""

    settings = form.DictField(child=Text(), required=False)
    secrets = form.DictField(child=Text(), required=False)
    auth = form.ChoiceField(list(SCHEMES), required=False)
    scopes = form.ListField(child=Text(max_length=500), required=False, max_length=500)
    base_url = Text(max_length=2000)
    rate_limit = Text(max_length=30)
    default = form.BooleanField(required=False)
    overlay = Text(help_text="A schema for each open region, as JSON or YAML text.")
    binding = Text(max_length=20)
    major = form.IntegerField(min_value=0, max_value=2**31 - 1, required=False)
