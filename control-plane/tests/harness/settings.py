from falsework_control.settings import *  # noqa: F403

SECRET_KEY = "a secret key that is only for the tests"
AGENT_TOKEN = "agent-token"
REDIS_URL = ""
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
