import uuid

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import falsework_control.frame.encryption
import falsework_control.frame.logs


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="StreamExtent",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("pruned", models.BigIntegerField(default=0)),
                ("head", models.BigIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="AuditEntry",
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
                ("actor", models.CharField(default="", max_length=255)),
                ("request_id", models.TextField(default=falsework_control.frame.logs.request_id)),
                ("project_id", models.UUIDField(null=True)),
                ("resource_name", models.CharField(default="", max_length=255)),
                ("operation", models.CharField(max_length=100)),
                ("method", models.CharField(max_length=10)),
                ("path", models.TextField()),
                ("fields", models.JSONField(default=list)),
                ("status", models.PositiveSmallIntegerField()),
                ("code", models.CharField(default="", max_length=100)),
                ("token_id", models.UUIDField(null=True)),
                ("address", models.CharField(default="", max_length=100)),
                ("resource_id", models.UUIDField(db_index=True, null=True)),
            ],
            options={
                "abstract": False,
                "indexes": [
                    models.Index(
                        fields=["project_id", "created_at"], name="events_audi_project_dab0af_idx"
                    )
                ],
            },
        ),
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
                ("actor", models.CharField(default="", max_length=255)),
                ("request_id", models.TextField(default=falsework_control.frame.logs.request_id)),
                ("project_id", models.UUIDField(null=True)),
                ("resource_name", models.CharField(default="", max_length=255)),
                ("position", models.BigIntegerField(null=True, unique=True)),
                ("type", models.CharField(max_length=100)),
                ("message", models.TextField()),
                ("data", models.JSONField(default=dict)),
                ("resource_type", models.CharField(max_length=63)),
                ("resource_id", models.UUIDField(db_index=True)),
            ],
            options={
                "abstract": False,
                "indexes": [
                    models.Index(
                        fields=["project_id", "created_at"], name="events_even_project_1b333c_idx"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Webhook",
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
                ("name", models.CharField(max_length=63)),
                ("url", falsework_control.frame.encryption.EncryptedTextField()),
                ("secret", falsework_control.frame.encryption.EncryptedTextField()),
                ("types", models.JSONField(default=list)),
                ("enabled", models.BooleanField(default=True)),
                ("position", models.BigIntegerField()),
                ("failures", models.PositiveIntegerField(default=0)),
                ("last_error", models.TextField(default="")),
                ("delivered_at", models.DateTimeField(null=True)),
                (
                    "project",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.project",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("name", "project"), name="events_webhook_name", nulls_distinct=False
                    )
                ],
            },
        ),
    ]
