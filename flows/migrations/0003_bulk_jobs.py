from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("flows", "0002_canary"),
    ]

    operations = [
        migrations.CreateModel(
            name="BulkJob",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("tenant", models.TextField()),
                ("flow", models.TextField()),
                ("action", models.TextField(choices=[("retry", "Retry"), ("discard", "Discard")])),
                ("author", models.TextField()),
                ("created", models.FloatField()),
                (
                    "messages",
                    models.JSONField(help_text="The id and epoch of each. One whose epoch has moved on is left alone."),
                ),
                ("total", models.IntegerField()),
                ("position", models.IntegerField(default=0)),
                ("changed", models.IntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="DeadLetter",
            fields=[],
            options={
                "proxy": True,
                "indexes": [],
                "constraints": [],
            },
            bases=("flows.message",),
        ),
    ]
