from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("tenants", "0003_audit"),
    ]

    operations = [
        migrations.AddField(
            model_name="tenant",
            name="alert_flow",
            field=models.CharField(
                blank=True,
                help_text="The flow that gets a message for each new dead letter of this tenant.",
                max_length=200,
            ),
        ),
        migrations.AddField(
            model_name="tenant",
            name="alerts_since",
            field=models.FloatField(default=0, editable=False),
        ),
    ]
