from typing import Any

from django.apps import apps
from django.core.management import BaseCommand
from django.db import transaction

from falsework_control.frame.encryption import EncryptedField


class Command(BaseCommand):
    help = "Encrypts every stored secret anew, so that FALSEWORK_OLD_SECRET_KEYS can be emptied."

    def handle(self, *args: Any, **options: Any) -> None:
        count = 0
        for model in apps.get_models():
            names = [one.name for one in model._meta.fields if isinstance(one, EncryptedField)]
            for key in model._base_manager.values_list("pk", flat=True) if names else []:
                row = model._base_manager.filter(pk=key)
                # A row at a time, under its lock, so that the service can keep running.
                with transaction.atomic():
                    for values in row.select_for_update(no_key=True).values(*names):
                        count += row.update(**values)
        self.stdout.write(f"Encrypted {count} rows anew.")
