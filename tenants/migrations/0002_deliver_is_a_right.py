from django.apps.registry import Apps
from django.db import migrations, models

import tenants.models


def keep_delivering(apps: Apps, schema_editor: object) -> None:
    """Until now every key could deliver."""
    keys = apps.get_model("tenants", "Key")._base_manager
    for pk, can in list(keys.values_list("pk", "can")):
        if "deliver" not in can:
            keys.filter(pk=pk).update(can=["deliver", *can])


class Migration(migrations.Migration):
    dependencies = [("tenants", "0001_initial")]

    operations = [
        migrations.AlterField(
            model_name="key",
            name="can",
            field=models.JSONField(blank=True, default=tenants.models.deliver_only),
        ),
        migrations.RunPython(keep_delivering),
    ]
