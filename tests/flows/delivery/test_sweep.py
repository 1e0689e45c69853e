import time

import pytest

from connectors.models import TriggerState
from flows.delivery.retention import sweep

pytestmark = pytest.mark.database


def test_an_idle_triggers_row_goes_unless_it_has_a_watermark(db):
    now = time.time()
    rows = {
        "idle": {"worked": 1.0},
        "never-ran": {},
        "held": {"held_until": now + 20},
        "just-stopped": {"worked": now},
        "just-failed": {"failed": now},
        "watermarked": {"worked": 1.0, "watermark": b"7"},
    }
    for name, fields in rows.items():
        TriggerState.objects.create(tenant="acme", flow=name, source="s", **fields)
    sweep()
    assert set(TriggerState.objects.values_list("flow", flat=True)) == rows.keys() - {"idle", "never-ran"}
