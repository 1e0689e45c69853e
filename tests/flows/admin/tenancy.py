"""A tenant with a row on every page of the admin, and the requests that could reach those rows."""

import time
from urllib.parse import urlencode

from django.apps import apps
from django.contrib import admin
from django.contrib.admin.models import CHANGE, LogEntry
from django.contrib.auth.models import User
from django.contrib.contenttypes.models import ContentType
from django.core.management import call_command
from django.urls import get_resolver
from django.urls.resolvers import RegexPattern

from connectors.models import Artifact, Connection, TriggerState
from flows.delivery.health import table
from flows.delivery.health.outage import Probe, Use
from flows.delivery.ids import new_id
from flows.delivery.incoming import Incoming
from flows.delivery.ledger.entries import Entry, sealed
from flows.delivery.queue import causes
from flows.delivery.store.session import Session
from flows.message.storage import pack
from flows.models import BulkJob, Correlation, DeadLetter, Effect, FarEnd, Flow, Incident, QueuedMessage, RefusalCount
from flows.monitoring import rollups
from tenants.crypto import seal
from tenants.models import ConfigValue, Key, Member, Tenant
from tenants.revision import Installation
from tests.flows.journal.rows import add_row
from tests.flows.publishing.flow_texts import flow, save

MANIFEST = """
manifest: 1
connector: {word}
version: 1.0.0
auth: {{ type: bearer }}
triggers:
  listed: {{ kind: poll, binds: item }}
"""
BINDING = """
binding: 1
connector: {word}
kind: http
base_url: https://far.example
triggers:
  listed: {{ path: /list }}
"""


def populate(slug, word, text, folder):
    """Its rows by model. Every name holds `word`, and whatever takes free text holds `text`."""
    tenant = Tenant.objects.create(slug=slug)
    tenant.egress_rules.create(target=f"{word}.internal")
    user = User.objects.create(username=f"{word}-user", is_staff=True)
    member = Member.objects.create(tenant=tenant, user=user, role="owner")
    key = Key(tenant=tenant, name=text)
    key.generate()
    key.save()
    value = ConfigValue.objects.create(tenant=tenant, name=word, stored=text.encode())

    folder.mkdir()
    (folder / "manifest.yaml").write_text(MANIFEST.format(word=word))
    (folder / "binding.yaml").write_text(BINDING.format(word=word))
    call_command("connector", "add", folder / "manifest.yaml", "--binding", folder / "binding.yaml", "--tenant", slug)
    call_command("connection", "add", slug, word, word, "--secret", "token=a-long-token", "--default")
    polling = flow(f"{word}-poll", front=f"trigger: {word}.listed\neffects: [http_egress]", tenant=slug)
    for number in (1, 2):
        call_command("publish", save(folder, polling, flow(word, f"compose\n['{text}', {number}]", tenant=slug)))
    live, now, lane = Flow.objects.get(name=word), time.time(), {"tenant": slug, "flow": word}

    delivery = add_row(now, body=f'"{text}"'.encode(), dedup_key=text, correlation_key=text, outcome="failed", **lane)
    letter = DeadLetter.objects.create(
        **lane | {"id": delivery.id, "lane": f"{slug}/{word}", "mode": "queue", "state": "dead", "outcome": "failed"},
        epoch=1,
        attempts=1,
        accepted=now,
        given_up=now,
        last_delivery=delivery.id,
        reason=text,
        cause=causes.cause_in(text),
        payload=Incoming("http", "text/plain", text.encode()).sealed(),
    )
    message = lane | {"lane": letter.lane, "mode": "queue", "epoch": 1, "attempts": 1, "accepted": now, "reason": text}
    parked = DeadLetter.objects.create(**message, id=new_id(), state="parked", given_up=now, cause=letter.cause)
    Effect.objects.create(message=parked.id, entries=sealed([Entry("intent", word, idempotency="none")]))
    name = f"{word}/{text}"
    queued = QueuedMessage.objects.create(**message, id=new_id(), state="waiting", due=now + 60, awaits=name)
    use = Use(word, "send", Probe(), "", False)
    table.change(Session(), (slug, name), lambda outage, now: outage.shut(use, now, False), text)
    correlation = Correlation.objects.create(
        **lane | {"key": word.encode(), "version_id": live.live_id, "state": "overdue", "deadline": now},
        message=delivery.id,
        opener=delivery.id,
        payload=seal(pack({"key": text, "state": None})),
    )
    job = BulkJob.objects.create(**lane, action="retry", author=text, created=now, messages=[], total=1)
    RefusalCount.objects.create(**lane, hour=now // 3600 * 3600, door="http", reason=text, count=1)
    trouble = {"kind": "far_end", "subject": word, "flows": [word], "reason": text}
    Incident.objects.create(id=word, tenant=slug, **trouble, since=now, opened=now, changed=now)
    rollups.add(Session(), {(slug, word, "failed"): [0.1]})
    found = [
        *(tenant, user, member, key, value, live, live.live, delivery, letter, correlation, job),
        *(queued, FarEnd.objects.get(tenant=slug)),
        *(Artifact.objects.get(tenant=tenant), Connection.objects.get(tenant=tenant), tenant.audit_entries.first()),
        TriggerState.objects.create(**lane, source="", error=text),
    ]
    for row in found:
        kind = ContentType.objects.get_for_model(row, for_concrete_model=False)
        LogEntry.objects.create(user=user, content_type=kind, object_id=row.pk, object_repr=word, action_flag=CHANGE)
    return {type(row): row for row in found}


def addresses(rows):
    """Every address of the admin, filled in with these rows, and its model. A new page needs a row here."""
    [site] = [entry for entry in get_resolver().url_patterns if getattr(entry, "app_name", "") == "admin"]
    models = {f"{model._meta.app_label}/{model._meta.model_name}/": model for model in admin.site._registry}
    for entry in site.url_patterns:
        if hasattr(entry, "url_patterns"):
            model = models[str(entry.pattern)]
            for pattern in entry.url_patterns:
                yield _filled(f"{entry.pattern}{pattern.pattern}", rows[model]), model
        elif entry.name == "view_on_site":
            kind = ContentType.objects.get_for_model(Tenant)
            yield f"/admin/r/{kind.pk}/{rows[Tenant].pk}/", None
        elif entry.name == "app_list":
            yield from ((f"/admin/{app}/", None) for app in {model._meta.app_label for model in models.values()})
        elif entry.name != "logout" and not isinstance(entry.pattern, RegexPattern):
            yield _filled(str(entry.pattern), None), None


def _filled(route, row):
    for name in ("<path:object_id>", "<object_id>", "<id>"):
        route = route.replace(name, str(row and row.pk))
    assert "<" not in route, f"{route} has a parameter that this test cannot fill"
    return f"/admin/{route}"


def lookups(rows, model, adding):
    """Queries that pick these rows out, each naming little: a page may repeat what it was asked."""
    tenant, flow = rows[Tenant], rows[Flow]
    yield ""
    if model is None:
        yield urlencode({"tenant": tenant.slug, "s": tenant.slug[1:], "extended": 1})
        for source, field in ((Key, "tenant"), (Member, "user"), (Flow, "live")):
            meta = source._meta
            yield urlencode({"app_label": meta.app_label, "model_name": meta.model_name, "field_name": field})
        return
    yield urlencode({"tenant": tenant.slug, "from": flow.live_id})
    if adding:
        return
    yield urlencode({"q": flow.name[1:], "key": rows[DeadLetter].id, "_facets": 1})
    yield urlencode({"tenant__id__exact": tenant.pk, "_popup": 1})
    if model is DeadLetter:
        yield _cause(rows[model])
        yield _parked(rows[model])
    if model is QueuedMessage:
        yield urlencode({"key": rows[model].id})


def _cause(letter):
    [group] = causes.grouped(DeadLetter.objects.filter(pk=letter.pk))
    return urlencode(group.cause._asdict())


def _parked(letter):
    return _cause(letter).replace("state=dead", "state=parked") + "&action=resolve&until=2999-01-01"


def forms(rows, model):
    """A query and a form, for each action. Between them they have the fields of every page."""
    tenant, flow, letter = rows[Tenant], rows[Flow], rows[DeadLetter]
    fields = {
        "tenant": tenant.pk,
        "slug": "taken",
        "name": "taken",
        "value": "taken",
        "retention_days": 1,
        "post": "yes",
        "user": "stranger",
        "role": "publisher",
        "username": "taken",
        "password1": "x7!kq9zz2",
        "password2": "x7!kq9zz2",
        "egress_rules-TOTAL_FORMS": 1,
        "egress_rules-INITIAL_FORMS": 0,
        "egress_rules-0-target": "10.0.0.1",
        "seen": f"{flow.live_id}-None",
        "move": "unpublish",
        "epoch": letter.epoch,
        "seen_at": time.time(),
        "paused": "yes",
        "count": 1,
        "sure": "on",
        "body": "{}",
        "content_type": "application/json",
        "_selected_action": rows[model].pk if model else 1,
        "text": f"flow: taken\ntenant: {tenant.slug}\n## Step: work\n```compose\n1\n```\n",
    }
    actions = ["delete_selected", *((admin.site._registry[model].actions or ()) if model else ())]
    if model is DeadLetter:
        yield from ((query, fields | {"action": "discard"}) for query in (_parked(letter), _cause(letter)))
    elif model is QueuedMessage:
        yield "", fields | {"action": "retry_now", "message": rows[model].pk}
        yield urlencode({"tenant": tenant.slug}), fields | {"action": "cancel"}
    else:
        yield from (("", fields | {"action": action}) for action in actions)


def everything_stored():
    ours = [model for model in apps.get_models() if model._meta.app_label not in ("sessions", "axes")]
    ours.remove(Installation)  # Its revision moves even when an action finds no rows.
    return {model: list(model._base_manager.order_by("pk").values_list()) for model in ours}
