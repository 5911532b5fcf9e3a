import uuid

import django.contrib.postgres.fields
import django.contrib.postgres.indexes
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import falsework_control.frame.encryption
import falsework_control.frame.logs


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="DiskDigest",
            fields=[
                ("root", models.TextField(primary_key=True, serialize=False)),
                ("sha256", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="ExportPoll",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("polled_at", models.DateTimeField()),
                ("outage_began_at", models.DateTimeField(null=True)),
                ("outage_ended_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Node",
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
                ("name", models.CharField(max_length=63, unique=True)),
                ("zone", models.TextField(db_index=True, default="")),
                ("rack", models.TextField(db_index=True, default="")),
                ("conductor_group", models.TextField(default="")),
                (
                    "tags",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list, size=None
                    ),
                ),
                ("maintenance", models.BooleanField(default=False)),
                ("maintenance_reason", models.TextField(default="")),
                (
                    "state",
                    models.TextField(
                        choices=[
                            ("verifying", "Verifying"),
                            ("enrolled", "Enrolled"),
                            ("adopted", "Adopted"),
                            ("configuring", "Configuring"),
                            ("inspecting", "Inspecting"),
                            ("erasing", "Erasing"),
                            ("preparing", "Preparing"),
                            ("releasing", "Releasing"),
                            ("available", "Available"),
                            ("in-use", "In Use"),
                            ("failed", "Failed"),
                            ("retired", "Retired"),
                            ("forgetting", "Forgetting"),
                        ],
                        db_index=True,
                        default="verifying",
                    ),
                ),
                (
                    "plan",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(
                            choices=[
                                ("verifying", "Verifying"),
                                ("enrolled", "Enrolled"),
                                ("adopted", "Adopted"),
                                ("configuring", "Configuring"),
                                ("inspecting", "Inspecting"),
                                ("erasing", "Erasing"),
                                ("preparing", "Preparing"),
                                ("releasing", "Releasing"),
                                ("available", "Available"),
                                ("in-use", "In Use"),
                                ("failed", "Failed"),
                                ("retired", "Retired"),
                                ("forgetting", "Forgetting"),
                            ]
                        ),
                        default=list,
                        size=None,
                    ),
                ),
                ("job", models.UUIDField(default=uuid.uuid4)),
                ("holder", models.UUIDField(null=True, unique=True)),
                ("may_power_off", models.BooleanField(default=False)),
                ("error", models.TextField(default="")),
                ("failure", models.TextField(default="")),
                (
                    "standby",
                    models.TextField(
                        choices=[("starting", "Starting"), ("ready", "Ready")], default=""
                    ),
                ),
                ("standby_pool", models.UUIDField(db_index=True, null=True)),
                ("standby_failed_at", models.DateTimeField(null=True)),
                ("bmc_address", models.TextField()),
                ("bmc_username", models.TextField()),
                ("bmc_password", falsework_control.frame.encryption.EncryptedTextField()),
                ("bmc_ca", models.TextField(default="")),
                ("bmc_certificate_sha256", models.TextField(default="")),
                ("bmc_insecure", models.BooleanField(default=False)),
                ("bmc_check", models.UUIDField(null=True)),
                ("bmc_error", models.TextField(default="")),
                ("console_address", models.TextField(default="")),
                (
                    "boot_method",
                    models.TextField(
                        choices=[
                            ("ipxe", "Ipxe"),
                            ("http", "Http"),
                            ("virtual-media", "Virtual Media"),
                        ],
                        default="ipxe",
                    ),
                ),
                ("bios_settings", models.JSONField(default=dict)),
                (
                    "power",
                    models.TextField(
                        choices=[("on", "On"), ("off", "Off"), ("unknown", "Unknown")],
                        default="unknown",
                    ),
                ),
                ("observed_at", models.DateTimeField(db_index=True, null=True)),
                ("mac", models.TextField(unique=True)),
                (
                    "macs",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list, size=None
                    ),
                ),
                ("inventory", models.JSONField(null=True)),
                ("inspected_at", models.DateTimeField(null=True)),
                ("root_disk_hint", models.JSONField(default=dict)),
                ("root_disk_identity", models.TextField(default="")),
                ("root_disk_bytes", models.BigIntegerField(null=True)),
                ("cpu_count", models.IntegerField(null=True)),
                ("memory_bytes", models.BigIntegerField(null=True)),
                ("vmm_unsupported", models.TextField(default="")),
                ("agent_reason", models.TextField(default="")),
                (
                    "trust",
                    models.TextField(
                        choices=[
                            ("trusted", "Trusted"),
                            ("untrusted", "Untrusted"),
                            ("unknown", "Unknown"),
                        ],
                        default="unknown",
                    ),
                ),
                ("trust_reason", models.TextField(default="")),
                ("attested_at", models.DateTimeField(null=True)),
                ("runs_own_os", models.BooleanField(default=False)),
                ("needs_erase", models.BooleanField(default=False)),
                (
                    "exposed_disks",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list, size=None
                    ),
                ),
                (
                    "zeroed_disks",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list, size=None
                    ),
                ),
                ("erase_progress", models.JSONField(null=True)),
            ],
            options={
                "ordering": ["name"],
                "indexes": [
                    django.contrib.postgres.indexes.GinIndex(
                        fields=["tags"], name="nodes_node_tags_ab76bf_gin"
                    ),
                    django.contrib.postgres.indexes.GinIndex(
                        fields=["macs"], name="nodes_node_macs_83f93c_gin"
                    ),
                ],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(
                            ("needs_erase", True), ("state", "available"), _negated=True
                        ),
                        name="available_node_is_erased",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(
                            models.Q(("holder__isnull", False), ("state", "in-use")),
                            models.Q(
                                models.Q(("state", "in-use"), _negated=True),
                                ("holder__isnull", True),
                            ),
                            _connector="OR",
                        ),
                        name="node_in_use_has_holder",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Export",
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
                    "verb",
                    models.TextField(
                        choices=[
                            ("stream", "Stream"),
                            ("inspect", "Inspect"),
                            ("erase", "Erase"),
                            ("stand-by", "Standby"),
                        ]
                    ),
                ),
                ("token", falsework_control.frame.encryption.EncryptedTextField()),
                ("token_sha256", models.TextField()),
                ("request_id", models.TextField(default=falsework_control.frame.logs.request_id)),
                ("root", models.TextField(default="")),
                ("encrypt_chunks", models.BooleanField(default=False)),
                ("contacted_at", models.DateTimeField(null=True)),
                ("erased", models.JSONField(null=True)),
                ("failure", models.TextField(default="")),
                (
                    "node",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="export",
                        to="nodes.node",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Attempt",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("step", models.TextField()),
                ("request", models.TextField()),
                ("count", models.IntegerField(default=0)),
                ("sent_at", models.DateTimeField()),
                ("cause", models.TextField(default="")),
                (
                    "node",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="attempts",
                        to="nodes.node",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("node", "step", "request"), name="one_attempt_row"
                    )
                ],
            },
        ),
    ]
