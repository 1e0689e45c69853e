import io

import pytest
from django.apps import apps
from django.core.management import call_command
from django.db import models

from farend import rotation
from flows.delivery.recording.record import Part, Record, decode_record, encode_record
from flows.models import Delivery
from tenants import crypto, keyring
from tenants.crypto import seal, unseal
from tenants.models import ConfigValue, Tenant

pytestmark = pytest.mark.database

# Digests are keyed with a key that never changes. The rest is published text.
NOT_ENCRYPTED = {
    *("tenants.Key.digest", "flows.Correlation.key", "flows.StoredValue.key"),
    *("flows.Message.dedup", "flows.Message.order_key", "flows.Message.closes"),
    *("flows.VersionFile.content", "connectors.Artifact.bundle"),
}


def test_every_binary_column_is_either_rotated_or_known_not_to_be_encrypted():
    binary = {
        f"{field.model._meta.label}.{field.name}"
        for model in apps.get_models()
        for field in model._meta.concrete_fields
        if isinstance(field, models.BinaryField)
    }
    assert binary == NOT_ENCRYPTED | set(map(str, rotation.SEALED))


@pytest.fixture
def own_keys(settings, tmp_path):
    original = keyring.load(settings.FAREND_KEY_FILE)
    settings.FAREND_HOME, settings.FAREND_KEY_FILE = tmp_path, tmp_path / "keys.json"
    keyring.save(settings.FAREND_KEY_FILE, original)
    yield
    crypto.forget_keys()


def add_row(model, **values):
    """Any row will do: what it needs beyond these values is made up."""
    for field in model._meta.concrete_fields:
        if field.name in values or field.null or field.has_default() or field.auto_created:
            continue
        if field.is_relation:
            values[field.name] = field.related_model.objects.first() or add_row(field.related_model)
        elif isinstance(field, models.IntegerField | models.FloatField):
            values[field.name] = 1
        elif isinstance(field, models.TextField | models.CharField):
            values[field.name] = f"n{model.objects.count()}"
    return model.objects.bulk_create([model(**values)])[0]


def record(**sealed):
    return encode_record(Record("POST", "/", Part([], "", b""), [], None, [], 1, 0.0, **sealed))


def test_every_value_opens_without_the_old_key(transactional_db, own_keys, monkeypatch):
    monkeypatch.setattr(rotation, "BATCH_ROWS", 2)
    plain = [column for column in rotation.SEALED if column.model is not Delivery]
    for column in plain:
        if not column.model.objects.exists():
            add_row(column.model, **({"secret": True} if column.model is ConfigValue else {}))
        column.model._base_manager.update(**{column.name: seal(str(column).encode())})
    open_value = add_row(ConfigValue, tenant=Tenant.objects.get(), stored=b"no secret")
    add_row(Delivery, detail=record(rerun_data=b"damaged"))
    for _ in range(4):
        add_row(Delivery, detail=record(rerun_data=seal(b"outer"), unmasked=seal(record(rerun_data=seal(b"inner")))))
    before = seal(b"")

    printed = io.StringIO()
    call_command("rotate_key", stdout=printed)
    crypto.forget_keys()

    with pytest.raises(crypto.UnsealError):
        unseal(before)
    assert "neither key opens them: 1." in printed.getvalue()
    for column in plain:
        assert unseal(getattr(column.model.objects.get(column.where), column.name)) == str(column).encode()
    assert ConfigValue.objects.get(pk=open_value.pk).stored == b"no secret"
    for row in Delivery.objects.order_by("pk")[1:]:
        masked = decode_record(row.detail)
        assert (unseal(masked.rerun_data), unseal(decode_record(unseal(masked.unmasked)).rerun_data)) == (
            b"outer",
            b"inner",
        )
