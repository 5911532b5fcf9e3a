import uuid

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import falsework_control.frame.encryption


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("instances", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="SerialLine",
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
                ("wanted_until", models.DateTimeField(db_index=True, null=True)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("off", "Off"),
                            ("connecting", "Connecting"),
                            ("connected", "Connected"),
                            ("unavailable", "Unavailable"),
                        ],
                        default="off",
                        max_length=16,
                    ),
                ),
                ("detail", models.TextField(default="")),
                ("length", models.PositiveBigIntegerField(default=0)),
                (
                    "instance",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="serial_line",
                        to="instances.instance",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="SerialOutput",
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
                ("end", models.PositiveBigIntegerField()),
                ("data", falsework_control.frame.encryption.EncryptedBytesField()),
                (
                    "line",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="output",
                        to="serial.serialline",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("line", "end"), name="serial_output_end")
                ],
            },
        ),
    ]
