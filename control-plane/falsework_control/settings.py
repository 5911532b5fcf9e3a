"""Django's settings, all from FALSEWORK_* variables (see docs/configuration.md)."""

from pathlib import Path
from typing import Any

import django_stubs_ext
import psycopg
from django.core.exceptions import ImproperlyConfigured
from psycopg.conninfo import conninfo_to_dict

from falsework_control.accounts.group_rules import checked_rules
from falsework_control.frame import environment as env
from falsework_control.frame import logs

django_stubs_ext.monkeypatch()


def _database(url: str) -> dict[str, Any]:
    try:
        options: dict[str, Any] = {"connect_timeout": 5, **conninfo_to_dict(url)}
    except psycopg.ProgrammingError:
        # The parser's own message would quote the password.
        raise ImproperlyConfigured("FALSEWORK_DATABASE_URL is not a PostgreSQL URL.") from None
    return {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": options.pop("dbname", "falsework"),
        **{key.upper(): options.pop(key, "") for key in ("host", "port", "user", "password")},
        "CONN_HEALTH_CHECKS": True,
        "OPTIONS": options,
    }


INSTALLED_APPS = [
    "django.contrib.postgres",
    "falsework_control.frame",
    "falsework_control.accounts",
    "falsework_control.events",
    "falsework_control.images",
    "falsework_control.branches",
    "falsework_control.views",
    "falsework_control.nodes",
    "falsework_control.keys",
    "falsework_control.trust",
    "falsework_control.networks",
    "falsework_control.hosts",
    "falsework_control.services",
    "falsework_control.instances",
    "falsework_control.rollouts",
    "falsework_control.serial",
    "falsework_control.backups",
    "falsework_control.server",
]
ROOT_URLCONF = "falsework_control.server.urls"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
USE_I18N = False
PASSWORD_HASHERS = ["django.contrib.auth.hashers.Argon2PasswordHasher"]
# Links are built from PUBLIC_URL, never from the Host header.
ALLOWED_HOSTS = ["*"]
# Each route states its own limit, which `server.manners` enforces.
DATA_UPLOAD_MAX_MEMORY_SIZE = None
# A larger body is spooled to a file. The pieces that `branch import` sends have this size.
FILE_UPLOAD_MAX_MEMORY_SIZE = 4 << 20
LOGGING = logs.configuration()

DATABASES = {"default": _database(env.text("DATABASE_URL", "postgresql:///falsework"))}
DATABASE_CONNECTIONS = env.integer("DATABASE_CONNECTIONS", 20)
REDIS_URL = env.text("REDIS_URL")
SECRET_KEY = env.text("SECRET_KEY")
SECRET_KEY_FALLBACKS = env.items("OLD_SECRET_KEYS")

API_LISTEN = env.text("API_LISTEN", "127.0.0.1:8000")
API_PROCESSES = env.integer("API_PROCESSES", 1)
PUBLIC_URL = env.text("PUBLIC_URL", f"http://{API_LISTEN}").rstrip("/")
GUEST_URL = env.text("GUEST_URL").rstrip("/")
CONSOLE_DIR = env.text("CONSOLE_DIR", str(Path(__file__).with_name("console")))
TRUSTED_PROXIES = env.items("TRUSTED_PROXIES", "127.0.0.1,::1")
WORKER_THREADS = env.integer("WORKER_THREADS", 8)
HEARTBEAT = env.text("HEARTBEAT")
RATE_LIMIT = env.integer("RATE_LIMIT", 3000)
PUBLIC_RATE_LIMIT = env.integer("PUBLIC_RATE_LIMIT", 600)
ALLOWED_PRIVATE_TARGETS = env.items("ALLOWED_PRIVATE_TARGETS")
EVENT_DAYS = env.integer("EVENT_DAYS", 90)
AUDIT_DAYS = env.integer("AUDIT_DAYS", 400)

OIDC_ISSUER = env.text("OIDC_ISSUER")
OIDC_CLIENT_ID = env.text("OIDC_CLIENT_ID")
OIDC_CLIENT_SECRET = env.text("OIDC_CLIENT_SECRET")
OIDC_SCOPES = env.text("OIDC_SCOPES", "openid profile email")
OIDC_GROUPS_CLAIM = env.text("OIDC_GROUPS_CLAIM", "groups")
OIDC_ROLES = checked_rules(env.items("OIDC_ROLES"))

AGENT_TOKEN = env.text("AGENT_TOKEN")
AGENT_URL = env.text("AGENT_URL", PUBLIC_URL).rstrip("/")
HOST_PROGRAMS_DIR = env.text("HOST_PROGRAMS_DIR")
SERVICE_IMAGE_DIR = env.text("SERVICE_IMAGE_DIR")
AOE_PUBLIC_KEY = env.text("AOE_PUBLIC_KEY")
TRUSTED_PROVISIONING_NETWORK = env.flag("TRUSTED_PROVISIONING_NETWORK")

STORE_URL = env.text("STORE_URL")
STORE_SECRET = env.text("STORE_SECRET")
IMAGE_DOWNLOADS = env.integer("IMAGE_DOWNLOADS", 4)

IRONIC_URL = env.text("IRONIC_URL")
IRONIC_SECRET = env.text("IRONIC_SECRET")
BOOT_TIMEOUT = env.integer("BOOT_TIMEOUT", 900)
ERASE_TIMEOUT = env.integer("ERASE_TIMEOUT", 3600)
STRANDED_TIMEOUT = env.integer("STRANDED_TIMEOUT", 300)

MASTER_KEY = env.text("MASTER_KEY")
OLD_MASTER_KEYS = env.items("OLD_MASTER_KEYS")
VAULT_URL = env.text("VAULT_URL").rstrip("/")
VAULT_TOKEN = env.text("VAULT_TOKEN")
VAULT_CA = env.text("VAULT_CA")
VAULT_MOUNT = env.text("VAULT_MOUNT", "transit")
VAULT_KEY = env.text("VAULT_KEY", "falsework")
VMM_FILE = env.text("VMM_FILE")
TRUST_FIRST_USE = env.flag("TRUST_FIRST_USE", True)

PROJECT_VLANS = env.text("PROJECT_VLANS")
SWITCH_HOOK = env.text("SWITCH_HOOK")
SWITCH_HOOK_TIMEOUT = env.integer("SWITCH_HOOK_TIMEOUT", 60)
SWITCH_HOOK_DEADLINE = env.integer("SWITCH_HOOK_DEADLINE", 600)
