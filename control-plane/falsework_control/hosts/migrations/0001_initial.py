import uuid

import django.contrib.postgres.fields
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import falsework_control.frame.encryption
import falsework_control.frame.logs
import falsework_control.hosts.models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
        ("networks", "0001_initial"),
        ("views", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Host",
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
                ("zone", models.TextField(default="")),
                ("rack", models.TextField(default="")),
                (
                    "tags",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list, size=None
                    ),
                ),
                ("cpu_ratio", models.FloatField(default=4)),
                ("disk_bytes_per_second", models.PositiveBigIntegerField(null=True)),
                ("network_bytes_per_second", models.PositiveBigIntegerField(null=True)),
                ("qos", models.BooleanField(default=True)),
                ("draining", models.BooleanField(default=False)),
                ("instance_id", models.UUIDField(null=True)),
                ("token_sha256", models.CharField(db_index=True, default="", max_length=64)),
                ("token_expires_at", models.DateTimeField(null=True)),
                ("secret_sha256", models.CharField(db_index=True, default="", max_length=64)),
                ("seen_at", models.DateTimeField(null=True)),
                ("address", models.GenericIPAddressField(null=True)),
                ("port", models.PositiveIntegerField(default=0)),
                ("cpu_count", models.PositiveIntegerField(default=0)),
                ("memory_bytes", models.PositiveBigIntegerField(default=0)),
                ("disk_bytes", models.PositiveBigIntegerField(default=0)),
                ("free_disk_bytes", models.PositiveBigIntegerField(default=0)),
                ("has_kvm", models.BooleanField(default=False)),
                (
                    "stray_roots",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(max_length=64), default=list, size=None
                    ),
                ),
                ("trouble", models.TextField(default="")),
                (
                    "file_host",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="views.filehost",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="MacBlock",
            fields=[
                ("number", models.PositiveIntegerField(primary_key=True, serialize=False)),
                ("last_used", models.PositiveIntegerField(default=0)),
                (
                    "project",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.project",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Machine",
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
                ("cpu_count", models.PositiveIntegerField()),
                ("memory_bytes", models.PositiveBigIntegerField()),
                (
                    "power",
                    models.CharField(
                        choices=[
                            ("on", "On"),
                            ("paused", "Paused"),
                            ("shutting-down", "Shutting Down"),
                            ("off", "Off"),
                        ],
                        default="off",
                        max_length=16,
                    ),
                ),
                ("start", models.PositiveBigIntegerField(default=0)),
                (
                    "key",
                    falsework_control.frame.encryption.EncryptedTextField(
                        default=falsework_control.hosts.models.new_key
                    ),
                ),
                ("seed_id", models.UUIDField(null=True, unique=True)),
                ("is_uefi", models.BooleanField(default=True)),
                ("sector_size", models.PositiveIntegerField(default=512)),
                ("firmware", falsework_control.frame.encryption.EncryptedTextField(null=True)),
                ("reported_start", models.PositiveBigIntegerField(null=True)),
                ("request_id", models.TextField(default=falsework_control.frame.logs.request_id)),
                (
                    "reported_state",
                    models.CharField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("running", "Running"),
                            ("paused", "Paused"),
                            ("off", "Off"),
                            ("failed", "Failed"),
                        ],
                        default="",
                        max_length=16,
                    ),
                ),
                ("trouble", models.TextField(default="")),
                ("measurement", models.CharField(default="", max_length=64)),
                (
                    "host",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="machines",
                        to="hosts.host",
                    ),
                ),
                (
                    "next_disk_host",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="hosts.host",
                    ),
                ),
                (
                    "next_host",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="hosts.host",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="accounts.project",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "VMs",
            },
        ),
        migrations.CreateModel(
            name="Interface",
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
                    "kind",
                    models.CharField(
                        choices=[("disk", "Disk"), ("network", "Network")], max_length=16
                    ),
                ),
                ("mac", models.CharField(default="", max_length=17)),
                ("guarantee", models.PositiveBigIntegerField(default=0)),
                ("limit", models.PositiveBigIntegerField(null=True)),
                ("weight", models.PositiveIntegerField(default=100)),
                ("meter", models.JSONField(null=True)),
                (
                    "attachment",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="networks.attachment",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="accounts.project",
                    ),
                ),
                (
                    "machine",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="interfaces",
                        to="hosts.machine",
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="MachineView",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("tag", models.CharField(max_length=36)),
                (
                    "machine",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="views",
                        to="hosts.machine",
                    ),
                ),
                (
                    "mount",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="views.mount",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "VMs",
                "ordering": ["tag"],
            },
        ),
        migrations.CreateModel(
            name="QosSample",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("ended_at", models.DateTimeField(db_index=True)),
                ("seconds", models.FloatField()),
                ("bytes_per_second", models.BigIntegerField()),
                ("busy_share", models.FloatField()),
                ("guarantee", models.BigIntegerField()),
                ("limit", models.BigIntegerField(null=True)),
                ("breached", models.BooleanField()),
                (
                    "interface",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="samples",
                        to="hosts.interface",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Remnant",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("former_id", models.UUIDField()),
                (
                    "host",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="remnants",
                        to="hosts.host",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Volume",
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
                    "key",
                    falsework_control.frame.encryption.EncryptedTextField(
                        default=falsework_control.hosts.models.new_key
                    ),
                ),
                ("size_bytes", models.PositiveBigIntegerField()),
                ("root", models.CharField(max_length=64)),
                ("seal", models.PositiveBigIntegerField(default=0)),
                ("landed", models.PositiveBigIntegerField(default=0)),
                ("attempt", models.PositiveBigIntegerField(default=0)),
                ("closed", models.BooleanField(default=False)),
                ("base", models.CharField(default="", max_length=64)),
                ("sealed", models.PositiveBigIntegerField(default=0)),
                ("offered_root", models.CharField(default="", max_length=64)),
                ("dirty_bytes", models.PositiveBigIntegerField(default=0)),
                ("trouble", models.TextField(default="")),
                (
                    "host",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="volumes",
                        to="hosts.host",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.AddField(
            model_name="machine",
            name="volume",
            field=models.OneToOneField(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="machine",
                to="hosts.volume",
            ),
        ),
        migrations.AddConstraint(
            model_name="interface",
            constraint=models.UniqueConstraint(
                condition=models.Q(("mac", ""), _negated=True), fields=("mac",), name="hosts_mac"
            ),
        ),
        migrations.AddConstraint(
            model_name="machineview",
            constraint=models.UniqueConstraint(fields=("machine", "tag"), name="hosts_view_tag"),
        ),
        migrations.AddConstraint(
            model_name="remnant",
            constraint=models.UniqueConstraint(
                fields=("former_id", "host"), name="hosts_remnant_once"
            ),
        ),
    ]
