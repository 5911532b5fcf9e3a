from django.db import models


class Backup(models.Model):
    """Made before the dump, so a restored database knows the folder that it came from too."""

    id = models.UUIDField(primary_key=True)
    began_at = models.DateTimeField()
    finished = models.BooleanField(default=False)
