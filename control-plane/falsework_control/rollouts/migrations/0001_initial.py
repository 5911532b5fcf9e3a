import uuid

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import falsework_control.frame.encryption


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
        ("images", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Rollout",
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
                (
                    "action",
                    models.CharField(
                        choices=[
                            ("reinstall", "Reinstall"),
                            ("encrypt", "Encrypt"),
                            ("decrypt", "Decrypt"),
                            ("rekey", "Rekey"),
                        ],
                        max_length=16,
                    ),
                ),
                ("user_data", falsework_control.frame.encryption.EncryptedBytesField(null=True)),
                ("image", models.CharField(default="", max_length=63)),
                ("image_version", models.PositiveIntegerField(null=True)),
                ("force", models.BooleanField()),
                ("waves", models.PositiveIntegerField()),
                ("has_canary", models.BooleanField()),
                ("gate_settings", models.JSONField()),
                ("failure_budget", models.PositiveIntegerField()),
                (
                    "pause_after",
                    models.CharField(
                        choices=[("never", "Never"), ("canary", "Canary"), ("wave", "Wave")],
                        max_length=16,
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("running", "Running"),
                            ("paused", "Paused"),
                            ("finished", "Finished"),
                            ("cancelled", "Cancelled"),
                        ],
                        db_index=True,
                        default="running",
                        max_length=16,
                    ),
                ),
                ("wave", models.PositiveIntegerField(default=1)),
                (
                    "pause_cause",
                    models.CharField(
                        choices=[
                            ("requested", "Requested"),
                            ("planned", "Planned"),
                            ("canary", "Canary"),
                            ("budget", "Budget"),
                        ],
                        default="",
                        max_length=16,
                    ),
                ),
                ("message", models.TextField(default="")),
                ("ended_at", models.DateTimeField(null=True)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="accounts.project",
                    ),
                ),
                (
                    "version",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="images.imageversion",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Target",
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
                ("instance_id", models.UUIDField()),
                ("name", models.CharField(max_length=63)),
                ("node", models.CharField(max_length=63)),
                ("rack", models.TextField()),
                ("lost_nic", models.TextField(default="")),
                ("position", models.PositiveIntegerField()),
                ("wave", models.PositiveIntegerField(null=True)),
                ("held", models.BooleanField(default=False)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("reinstalling", "Reinstalling"),
                            ("restarting", "Restarting"),
                            ("checking", "Checking"),
                            ("converting", "Converting"),
                            ("healthy", "Healthy"),
                            ("failed", "Failed"),
                            ("skipped", "Skipped"),
                            ("cancelled", "Cancelled"),
                        ],
                        max_length=16,
                    ),
                ),
                ("message", models.TextField(default="")),
                ("began_at", models.DateTimeField(null=True)),
                ("checking_since", models.DateTimeField(null=True)),
                ("passing_since", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                ("accepted", models.BooleanField(default=False)),
                (
                    "rollout",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="targets",
                        to="rollouts.rollout",
                    ),
                ),
            ],
            options={
                "ordering": ["position"],
            },
        ),
        migrations.AddConstraint(
            model_name="rollout",
            constraint=models.UniqueConstraint(
                fields=("name", "project"), name="rollouts_rollout_name"
            ),
        ),
        migrations.AddConstraint(
            model_name="target",
            constraint=models.UniqueConstraint(
                condition=models.Q(("held", True)),
                fields=("instance_id",),
                name="rollouts_one_holder",
            ),
        ),
    ]
