from typing import Any

from django.core.management import BaseCommand

from falsework_control.server import spec


class Command(BaseCommand):
    help = "Prints the OpenAPI document."

    def handle(self, *args: Any, **options: Any) -> None:
        self.stdout.write(spec.text())
