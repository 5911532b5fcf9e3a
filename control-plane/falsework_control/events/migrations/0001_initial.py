import uuid

import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid.uuid4, editable=False, primary_key=True, serialize=False
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(
                        db_index=True, default=django.utils.timezone.now, editable=False
                    ),
                ),
                ("updated_at", models.DateTimeField(auto_now=True)),
                ("position", models.BigIntegerField(null=True, unique=True)),
                ("type", models.CharField(max_length=100)),
                ("message", models.TextField()),
                ("data", models.JSONField(default=dict)),
                ("actor", models.CharField(default="", max_length=255)),
                ("project_id", models.UUIDField(null=True)),
                ("resource_type", models.CharField(max_length=63)),
                ("resource_id", models.UUIDField(db_index=True)),
                ("resource_name", models.CharField(max_length=255)),
            ],
            options={
                "indexes": [
                    models.Index(
                        fields=["project_id", "created_at"], name="events_even_project_1b333c_idx"
                    )
                ],
            },
        ),
    ]
