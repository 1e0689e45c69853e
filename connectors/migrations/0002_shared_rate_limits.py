import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("connectors", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Turns",
            fields=[
                (
                    "connection",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="connectors.connection",
                    ),
                ),
                (
                    "taken",
                    models.JSONField(default=list, help_text="Pairs of a time and a number of calls, oldest first."),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="grant",
            name="failures",
            field=models.PositiveIntegerField(
                default=0, help_text="How many requests for a token have failed in a row."
            ),
        ),
        migrations.AddField(
            model_name="grant",
            name="throttled",
            field=models.BooleanField(default=False, help_text="The last one was answered 429."),
        ),
    ]
