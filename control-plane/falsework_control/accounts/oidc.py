"""An OpenID Connect relying party: the authorization code flow, with PKCE."""

import base64
import hashlib
import secrets
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

import httpx
import jwt
from django.conf import settings

from falsework_control.accounts.egress import system_tls
from falsework_control.frame.problems import NotFound, Unauthenticated, Unavailable

CALLBACK_PATH = "/api/v1/auth/oidc/callback"
ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA"]
CLOCK_SKEW_SECONDS = 60


@dataclass(frozen=True)
class Flow:
    """What ties a provider's answer to the browser that asked."""

    state: str = field(default_factory=secrets.token_urlsafe)
    nonce: str = field(default_factory=secrets.token_urlsafe)
    verifier: str = field(default_factory=secrets.token_urlsafe)


def challenge(verifier: str) -> str:
    """RFC 7636's S256."""
    digest = hashlib.sha256(verifier.encode()).digest()
    return base64.urlsafe_b64encode(digest).decode().rstrip("=")


def authorization_url(flow: Flow) -> str:
    parameters = {
        "response_type": "code",
        "client_id": settings.OIDC_CLIENT_ID,
        "redirect_uri": settings.PUBLIC_URL + CALLBACK_PATH,
        "scope": settings.OIDC_SCOPES,
        "state": flow.state,
        "nonce": flow.nonce,
        "code_challenge": challenge(flow.verifier),
        "code_challenge_method": "S256",
    }
    return str(httpx.URL(_discover()["authorization_endpoint"]).copy_merge_params(parameters))


def redeem(flow: Flow, code: str) -> dict[str, Any]:
    """The user's verified claims."""
    provider = _discover()
    form = {
        "grant_type": "authorization_code",
        "code": code,
        "redirect_uri": settings.PUBLIC_URL + CALLBACK_PATH,
        "code_verifier": flow.verifier,
    }
    client_id, secret = settings.OIDC_CLIENT_ID, settings.OIDC_CLIENT_SECRET
    methods = provider.get("token_endpoint_auth_methods_supported", ["client_secret_basic"])
    if secret and "client_secret_basic" in methods:
        # RFC 6749, section 2.3.1: both parts are URL-encoded first.
        basic = (quote(client_id, safe=""), quote(secret, safe=""))
        tokens = _ask("POST", provider["token_endpoint"], data=form, auth=basic)
    else:
        form |= {"client_id": client_id} | ({"client_secret": secret} if secret else {})
        tokens = _ask("POST", provider["token_endpoint"], data=form)

    keys = _ask("GET", provider["jwks_uri"])
    claims = verified_claims(tokens.get("id_token", ""), keys, provider["issuer"], flow.nonce)
    if settings.OIDC_GROUPS_CLAIM not in claims and (url := provider.get("userinfo_endpoint")):
        more = _ask("GET", url, headers={"Authorization": f"Bearer {tokens.get('access_token')}"})
        if more.get("sub") == claims["sub"]:
            claims = more | claims
    return claims


def verified_claims(token: str, keys: dict[str, Any], issuer: str, nonce: str) -> dict[str, Any]:
    """OpenID Connect Core 1.0, section 3.1.3.7."""
    try:
        key_id = jwt.get_unverified_header(token).get("kid")
        known = jwt.PyJWKSet.from_dict(keys)
        claims: dict[str, Any] = jwt.decode(
            token,
            (known[key_id] if key_id else known.keys[0]).key,
            ALGORITHMS,
            audience=settings.OIDC_CLIENT_ID,
            issuer=issuer,
            leeway=CLOCK_SKEW_SECONDS,
            options={"require": ["exp", "iat", "sub"]},
        )
    except (jwt.PyJWTError, KeyError, TypeError) as error:
        raise refusal(f"The provider's ID token is not valid: {error}.") from None
    party = claims.get("azp", settings.OIDC_CLIENT_ID)
    if claims.get("nonce") != nonce or party != settings.OIDC_CLIENT_ID or not claims["sub"]:
        raise refusal("The provider's ID token was issued for another sign-in.")
    return claims


def refusal(detail: str) -> Unauthenticated:
    return Unauthenticated(detail, code="oidc-failed")


def _discover() -> dict[str, Any]:
    if not (issuer := settings.OIDC_ISSUER.rstrip("/")):
        raise NotFound("No identity provider is configured.", code="no-oidc")
    provider = _ask("GET", f"{issuer}/.well-known/openid-configuration")
    if str(provider.get("issuer")).rstrip("/") != issuer:
        raise Unavailable(f"The identity provider calls itself {provider.get('issuer')!r}.")
    return provider


def _ask(method: str, url: str, **options: Any) -> dict[str, Any]:
    try:
        response = httpx.request(method, url, verify=system_tls(), timeout=15, **options)
        document = dict(response.json())
    except (httpx.HTTPError, ValueError, TypeError) as error:
        raise Unavailable(f"The identity provider gave no usable answer: {error}") from None
    if not response.is_success:
        raise refusal(f"The identity provider refused: {document.get('error', 'no reason')}.")
    return document
