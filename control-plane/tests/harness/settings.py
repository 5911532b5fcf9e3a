from falsework_control.settings import *  # noqa: F403

SECRET_KEY = "a secret key that is only for the tests"
MASTER_KEY = "a master key that is only for the tests"
AGENT_TOKEN = "agent-token"
REDIS_URL = ""
PUBLIC_RATE_LIMIT = 0
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
# Whatever the shell has exported, a test reaches only the services that it starts.
IRONIC_URL = OIDC_ISSUER = STORE_URL = SWITCH_HOOK = ""
