import uuid

import django.contrib.postgres.fields
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import falsework_control.frame.encryption


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
        ("hosts", "0001_initial"),
        ("images", "0001_initial"),
        ("keys", "0001_initial"),
        ("nodes", "0001_initial"),
        ("services", "0001_initial"),
        ("views", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="BootProfile",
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
                ("runs", models.JSONField()),
                (
                    "image_version",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="images.imageversion",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.project",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("image_version", "project"), name="one_boot_profile"
                    )
                ]
            },
        ),
        migrations.CreateModel(
            name="Capture",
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
                ("was_rescued", models.BooleanField()),
                ("counted_bytes", models.BigIntegerField(default=0)),
                ("new_bytes", models.BigIntegerField(default=0)),
                (
                    "job",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="images.imageimport",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Deployment",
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
                ("export_id", models.UUIDField(default=uuid.uuid4, unique=True)),
                (
                    "method",
                    models.CharField(
                        choices=[
                            ("stream", "Stream"),
                            ("direct", "Direct"),
                            ("adopted", "Adopted"),
                            ("view", "View"),
                            ("vm", "Vm"),
                        ],
                        max_length=16,
                    ),
                ),
                ("method_reason", models.TextField()),
                ("requested_at", models.DateTimeField()),
                ("orders", falsework_control.frame.encryption.EncryptedTextField(null=True)),
                ("disk", models.JSONField(null=True)),
                ("other_disks", models.JSONField(default=list)),
                ("aes_ni", models.BooleanField(null=True)),
                ("conversion_asked_at", models.DateTimeField(null=True)),
                ("conversion_error", models.JSONField(null=True)),
                ("started_at", models.DateTimeField(null=True)),
                ("filled_at", models.DateTimeField(null=True)),
                ("vmm_left_at", models.DateTimeField(null=True)),
                ("bare_metal_at", models.DateTimeField(null=True)),
                ("ready_at", models.DateTimeField(null=True)),
                ("powered_on_at", models.DateTimeField(null=True)),
                ("asked_at", models.DateTimeField(null=True)),
                ("reported_at", models.DateTimeField(null=True)),
                ("sampled_at", models.DateTimeField(null=True)),
                ("progress", models.JSONField(null=True)),
                ("failure", models.JSONField(null=True)),
                ("profiled", models.BooleanField(default=False)),
                ("boot_confirmed", models.BooleanField(default=False)),
                ("ports_set", models.BooleanField(default=False)),
                ("export_open", models.BooleanField(default=False)),
                ("warning", models.JSONField(null=True)),
                (
                    "image_version",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="images.imageversion",
                    ),
                ),
                (
                    "key",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="keys.volumekey",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Conversion",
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
                    "action",
                    models.CharField(
                        choices=[
                            ("encrypt", "Encrypt"),
                            ("decrypt", "Decrypt"),
                            ("rekey", "Rekey"),
                        ],
                        max_length=16,
                    ),
                ),
                ("journal", models.JSONField(null=True)),
                ("may_have_begun", models.BooleanField(default=False)),
                ("converted", models.BooleanField(default=False)),
                ("progress", models.JSONField(null=True)),
                (
                    "new_key",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.RESTRICT,
                        related_name="+",
                        to="keys.volumekey",
                    ),
                ),
                (
                    "deployment",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="conversion",
                        to="instances.deployment",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Flavor",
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
                ("description", models.TextField(default="")),
                ("cpu_count", models.PositiveIntegerField(default=0)),
                ("memory_bytes", models.PositiveBigIntegerField(default=0)),
                ("disk_bytes", models.PositiveBigIntegerField(default=0)),
                (
                    "node_tags",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list, size=None
                    ),
                ),
                ("default", models.BooleanField(default=False)),
                ("standby_nodes", models.PositiveIntegerField(default=0)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("default", True)),
                        fields=("default",),
                        name="instances_flavor_default",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Instance",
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
                        choices=[("metal", "Metal"), ("vm", "Vm")], default="metal", max_length=16
                    ),
                ),
                ("kernel_path", models.TextField(default="")),
                ("initrd_path", models.TextField(default="")),
                ("kernel_arguments", models.TextField(default="")),
                ("zone", models.TextField(default="")),
                (
                    "node_tags",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list, size=None
                    ),
                ),
                ("requested_node_id", models.UUIDField(null=True)),
                (
                    "requested_method",
                    models.CharField(
                        choices=[
                            ("stream", "Stream"),
                            ("direct", "Direct"),
                            ("adopted", "Adopted"),
                            ("view", "View"),
                            ("vm", "Vm"),
                        ],
                        default="",
                        max_length=16,
                    ),
                ),
                ("spread_group", models.CharField(default="", max_length=63)),
                (
                    "spread_by",
                    models.CharField(
                        choices=[("rack", "Rack"), ("zone", "Zone")], default="rack", max_length=16
                    ),
                ),
                (
                    "spread_policy",
                    models.CharField(
                        choices=[("strict", "Strict"), ("balanced", "Balanced")],
                        default="strict",
                        max_length=16,
                    ),
                ),
                ("ssh_keys", models.JSONField(default=dict)),
                ("user_data", falsework_control.frame.encryption.EncryptedBytesField(null=True)),
                ("fill_bytes_per_second", models.PositiveBigIntegerField(null=True)),
                ("latency_bound_ms", models.PositiveIntegerField(default=100)),
                ("encrypt", models.BooleanField(default=False)),
                ("require_trust", models.BooleanField(default=False)),
                ("conversion_bytes_per_second", models.PositiveBigIntegerField(null=True)),
                ("conversion_cpu_percent", models.PositiveSmallIntegerField(default=30)),
                ("conversion_paused", models.BooleanField(default=False)),
                (
                    "tags",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list, size=None
                    ),
                ),
                ("protected", models.BooleanField(default=False)),
                ("requested_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "abandoned_node_ids",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.UUIDField(), default=list, size=None
                    ),
                ),
                ("has_run", models.BooleanField(default=False)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("scheduling", "Scheduling"),
                            ("deploying", "Deploying"),
                            ("running", "Running"),
                            ("stopping", "Stopping"),
                            ("stopped", "Stopped"),
                            ("starting", "Starting"),
                            ("rebooting", "Rebooting"),
                            ("reinstalling", "Reinstalling"),
                            ("rescuing", "Rescuing"),
                            ("rescued", "Rescued"),
                            ("unrescuing", "Unrescuing"),
                            ("capturing", "Capturing"),
                            ("snapshotting", "Snapshotting"),
                            ("rolling-back", "Rolling Back"),
                            ("moving", "Moving"),
                            ("failed", "Failed"),
                            ("deleting", "Deleting"),
                        ],
                        db_index=True,
                        default="scheduling",
                        max_length=16,
                    ),
                ),
                ("state_changed_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("work_began_at", models.DateTimeField(null=True)),
                ("force", models.BooleanField(default=False)),
                (
                    "rescue_password",
                    falsework_control.frame.encryption.EncryptedTextField(null=True),
                ),
                ("error", models.JSONField(null=True)),
                ("errand", models.JSONField(default=dict)),
                (
                    "awaited_node",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="nodes.node",
                    ),
                ),
                (
                    "capture",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="instances.capture",
                    ),
                ),
                (
                    "flavor",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="instances.flavor",
                    ),
                ),
                (
                    "image_version",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="images.imageversion",
                    ),
                ),
                (
                    "machine",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="hosts.machine",
                    ),
                ),
                (
                    "mount",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="views.mount",
                    ),
                ),
                (
                    "node",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="nodes.node",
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
                "abstract": False,
            },
        ),
        migrations.AddField(
            model_name="deployment",
            name="instance",
            field=models.OneToOneField(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="deployment",
                to="instances.instance",
            ),
        ),
        migrations.CreateModel(
            name="Sample",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("reported_at", models.DateTimeField()),
                ("filled_bytes", models.BigIntegerField()),
                ("bytes_per_second", models.BigIntegerField()),
                ("demand_reads", models.BigIntegerField()),
                ("demand_latency_us", models.BigIntegerField(null=True)),
                ("guest_latency_us", models.BigIntegerField(null=True)),
                (
                    "deployment",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="samples",
                        to="instances.deployment",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Snapshot",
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
                ("description", models.TextField(default="")),
                ("instance_id", models.UUIDField(db_index=True)),
                ("instance", models.CharField(max_length=63)),
                ("size_bytes", models.PositiveBigIntegerField()),
                (
                    "state",
                    models.CharField(
                        choices=[("taking", "Taking"), ("ready", "Ready"), ("failed", "Failed")],
                        default="taking",
                        max_length=16,
                    ),
                ),
                ("root", models.CharField(default="", max_length=64)),
                ("error", models.TextField(default="")),
                (
                    "image_version",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="images.imageversion",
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
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="SnapshotView",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("tag", models.CharField(max_length=36)),
                (
                    "service",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="services.service",
                    ),
                ),
                (
                    "snapshot",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="views",
                        to="instances.snapshot",
                    ),
                ),
                (
                    "view",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="views.view",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "snapshots",
                "ordering": ["tag"],
            },
        ),
        migrations.AddIndex(
            model_name="instance",
            index=models.Index(
                fields=["project", "created_at"], name="instances_i_project_71c4e9_idx"
            ),
        ),
        migrations.AddIndex(
            model_name="instance",
            index=models.Index(fields=["name", "id"], name="instances_i_name_b31a20_idx"),
        ),
        migrations.AddIndex(
            model_name="instance",
            index=models.Index(
                condition=models.Q(("spread_group", ""), _negated=True),
                fields=["spread_group"],
                name="instances_spread",
            ),
        ),
        migrations.AddConstraint(
            model_name="instance",
            constraint=models.UniqueConstraint(
                fields=("name", "project"), name="instances_instance_name"
            ),
        ),
        migrations.AddConstraint(
            model_name="snapshot",
            constraint=models.UniqueConstraint(
                fields=("name", "project"), name="instances_snapshot_name"
            ),
        ),
    ]
