from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("flows", "0003_bulk_jobs"),
    ]

    operations = [
        migrations.CreateModel(
            name="Heartbeat",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("process", models.TextField()),
                ("role", models.TextField()),
                ("seen", models.FloatField()),
            ],
        ),
        migrations.CreateModel(
            name="Rollup",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("span", models.IntegerField()),
                ("tenant", models.TextField()),
                ("start", models.FloatField()),
                ("flow", models.TextField()),
                ("outcome", models.TextField()),
                ("bucket", models.IntegerField()),
                ("count", models.BigIntegerField()),
                ("seconds", models.FloatField()),
            ],
        ),
        migrations.AddField(
            model_name="message",
            name="alerted",
            field=models.FloatField(help_text="The `given_up` that alerts have dealt with.", null=True),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(
                condition=models.Q(
                    ("given_up__isnull", False),
                    models.Q(("alerted__isnull", True), ("alerted__lt", models.F("given_up")), _connector="OR"),
                ),
                fields=["tenant", "given_up"],
                name="message_unalerted",
            ),
        ),
        migrations.AddConstraint(
            model_name="heartbeat",
            constraint=models.UniqueConstraint(fields=("process", "role"), name="one_heartbeat_per_role"),
        ),
        migrations.AddConstraint(
            model_name="rollup",
            constraint=models.UniqueConstraint(
                fields=("span", "tenant", "start", "flow", "outcome", "bucket"), name="one_rollup_per_bucket"
            ),
        ),
    ]
