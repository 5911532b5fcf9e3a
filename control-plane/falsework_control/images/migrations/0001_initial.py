import uuid

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import falsework_control.frame.encryption


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Image",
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
                (
                    "visibility",
                    models.CharField(
                        choices=[
                            ("private", "Private"),
                            ("shared", "Shared"),
                            ("public", "Public"),
                        ],
                        default="private",
                        max_length=16,
                    ),
                ),
                ("versions_made", models.PositiveIntegerField(default=0)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="accounts.project",
                    ),
                ),
                ("shared_with", models.ManyToManyField(related_name="+", to="accounts.project")),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="ImageVersion",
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
                ("number", models.PositiveIntegerField()),
                ("root", models.CharField(max_length=64)),
                ("size_bytes", models.BigIntegerField()),
                ("export_bytes", models.BigIntegerField()),
                ("data_bytes", models.BigIntegerField()),
                ("format", models.CharField(max_length=16)),
                ("compression", models.CharField(max_length=16)),
                ("partition_table", models.CharField(max_length=8)),
                ("sector_size", models.PositiveIntegerField()),
                ("streamable", models.BooleanField()),
                ("warnings", models.JSONField(default=list)),
                ("checksum", models.TextField(default="")),
                (
                    "image",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="versions",
                        to="images.image",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ImageImport",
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
                    "state",
                    models.CharField(
                        choices=[
                            ("uploading", "Uploading"),
                            ("downloading", "Downloading"),
                            ("importing", "Importing"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        db_index=True,
                        max_length=16,
                    ),
                ),
                ("expires_at", models.DateTimeField()),
                ("in_store", models.BooleanField(default=True)),
                ("source", models.TextField()),
                ("url", falsework_control.frame.encryption.EncryptedTextField(null=True)),
                ("checksum_url", falsework_control.frame.encryption.EncryptedTextField(null=True)),
                ("checksum", models.TextField(default="")),
                ("resume_key", models.CharField(default="", max_length=128)),
                ("validator", models.TextField(default="")),
                ("furthest_bytes", models.BigIntegerField(default=0)),
                ("failed_attempts", models.PositiveIntegerField(default=0)),
                ("file_bytes", models.BigIntegerField(null=True)),
                ("received_bytes", models.BigIntegerField(default=0)),
                ("stage", models.CharField(default="", max_length=32)),
                ("stage_done_bytes", models.BigIntegerField(default=0)),
                ("stage_total_bytes", models.BigIntegerField(null=True)),
                ("warnings", models.JSONField(default=list)),
                ("error_code", models.CharField(default="", max_length=64)),
                ("error_message", models.TextField(default="")),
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
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="images.imageversion",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.AddField(
            model_name="image",
            name="newest",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="images.imageversion",
            ),
        ),
        migrations.AddConstraint(
            model_name="imageversion",
            constraint=models.UniqueConstraint(
                fields=("image", "number"), name="images_version_number"
            ),
        ),
        migrations.AddConstraint(
            model_name="image",
            constraint=models.UniqueConstraint(
                fields=("name", "project"), name="images_image_name"
            ),
        ),
    ]
