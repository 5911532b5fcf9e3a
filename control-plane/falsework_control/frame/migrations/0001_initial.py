import django.utils.timezone
from django.db import migrations, models

import falsework_control.frame.encryption
import falsework_control.frame.logs


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Reply",
            fields=[
                ("key", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("fingerprint", models.CharField(max_length=64)),
                ("status", models.PositiveSmallIntegerField()),
                ("content_type", models.TextField()),
                ("body", falsework_control.frame.encryption.EncryptedBytesField()),
                (
                    "created_at",
                    models.DateTimeField(db_index=True, default=django.utils.timezone.now),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Wakeup",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("kind", models.CharField(max_length=100)),
                ("resource_id", models.UUIDField(db_index=True)),
                ("due_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ("failures", models.PositiveIntegerField(default=0)),
                ("request_id", models.TextField(default=falsework_control.frame.logs.request_id)),
                ("is_nudge", models.BooleanField(default=False)),
            ],
        ),
    ]
