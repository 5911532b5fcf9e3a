import uuid

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("nodes", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Approval",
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
                (
                    "kind",
                    models.TextField(
                        choices=[("firmware", "Firmware"), ("vmm", "Vmm")], default="firmware"
                    ),
                ),
                ("measurements", models.JSONField()),
                ("zone", models.TextField(default="")),
                ("rack", models.TextField(default="")),
                ("tag", models.TextField(default="")),
                ("reason", models.TextField(default="")),
                ("approved_by", models.TextField(default="")),
                (
                    "node",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="nodes.node",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Tpm",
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
                ("endorsement_key", models.TextField(default="")),
                ("has_baseline", models.BooleanField(default=False)),
                ("presented_key", models.TextField(default="")),
                ("challenge", models.JSONField(null=True)),
                ("last_refusal", models.TextField(default="")),
                ("events", models.JSONField(null=True)),
                ("unapproved", models.JSONField(default=list)),
                ("clears_memory", models.BooleanField(null=True)),
                (
                    "node",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tpm",
                        to="nodes.node",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("endorsement_key", ""), _negated=True),
                        fields=("endorsement_key",),
                        name="one_node_a_tpm",
                    )
                ],
            },
        ),
    ]
