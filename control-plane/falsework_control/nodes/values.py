"""MACs, BMC addresses and the like: many spellings in, one out. Each raises ValueError."""

import re
from ipaddress import ip_address
from urllib.parse import urlsplit

from cryptography import x509

_DASHES = dict.fromkeys(map(ord, "\u2010\u2011\u2012\u2013\u2014\u2212"), "-")
_HOST_NAME = re.compile(r"([a-z0-9_][a-z0-9_-]{0,62}\.)*[a-z_][a-z0-9_-]{0,62}")
_SCHEMES = {
    "https": "https",
    "http": "http",
    "ipmi": "ipmi",
    "redfish": "https",
    "redfish+https": "https",
    "redfish+http": "http",
}
_DEFAULT_PORTS = {"https": 443, "http": 80, "ipmi": 623}


def mac(text: str) -> str:
    """Lower case with colons, from colons, dashes, dots, spaces or bare digits."""
    groups = re.split(r"[:. -]", text.strip().lower().translate(_DASHES).removeprefix("0x"))
    if len(groups) == 6 and all(groups):
        # BSD and macOS leave out each byte's leading zero.
        groups = [group.zfill(2) for group in groups]
    digits = "".join(groups)
    if text.strip().isdecimal() and len(digits) < 12:
        raise ValueError(f"{text!r} is too short for a MAC; a spreadsheet may have cut its zeros")
    if len(set(map(len, groups))) > 1 or not re.fullmatch(r"[0-9a-f]{12}", digits):
        raise ValueError(f"{text!r} is not a MAC, like 52:54:00:12:34:56")
    if not int(digits, 16) or int(digits[:2], 16) & 1:
        raise ValueError(f"{text!r} is a multicast or empty address, which no NIC has")
    return bytes.fromhex(digits).hex(":")


def bmc_address(text: str, default_scheme: str = "https") -> str:
    """`https://HOST[:PORT][/SYSTEM]`, the same with `http`, or `ipmi://HOST[:PORT]`."""
    text = text.strip()
    if "@" in text:
        # This must not quote the text, which may hold a password.
        raise ValueError("The user name and password have fields of their own")
    scheme, _, rest = text.rpartition("://")
    if rest.count(":") > 1 and re.fullmatch(r"[0-9a-fA-F:]+", rest):
        rest = f"[{rest}]"
    if (scheme := _SCHEMES.get(scheme.lower() or default_scheme, "")) == "":
        raise ValueError(f"{text!r} must begin with https://, http:// or ipmi://")
    try:
        url = urlsplit(f"//{rest}")
        host, port = _host(url.hostname or ""), url.port
    except ValueError:
        raise ValueError(f"{text!r} has no valid host name, IP address or port") from None
    path = url.path.rstrip("/")
    path = "" if path.lower() in ("/redfish", "/redfish/v1") else path
    is_system = scheme != "ipmi" and re.fullmatch(r"(/[\w.:~+-]+){2,}", path, re.ASCII)
    if url.query or url.fragment or port == 0 or (path and not is_system):
        raise ValueError(f"{text!r} may end only in a system's path, like /redfish/v1/Systems/1")
    suffix = "" if port in (None, _DEFAULT_PORTS[scheme]) else f":{port}"
    return f"{scheme}://{host}{suffix}{path}"


def _host(name: str) -> str:
    if _HOST_NAME.fullmatch(name.removesuffix(".")):
        return name.removesuffix(".")
    address = ip_address(name)
    return f"[{address}]" if address.version == 6 else str(address)


def console_address(text: str) -> str:
    if text and not (text := bmc_address(text, "ipmi")).startswith("ipmi:"):
        raise ValueError("A serial console's address must begin with ipmi://")
    return text


def fingerprint(text: str) -> str:
    """Takes what `openssl x509 -fingerprint -sha256` prints, too."""
    digits = re.sub(r"^sha-?256:|^.*=|[:\s]", "", text.strip().lower())
    if text and not re.fullmatch(r"[0-9a-f]{64}", digits):
        raise ValueError("A SHA-256 fingerprint has 64 hex digits")
    return digits


def authority(text: str) -> str:
    if "PRIVATE KEY" in text:
        raise ValueError("This holds a private key; give only the CA's certificate")
    try:
        if text:
            x509.load_pem_x509_certificates(text.encode())
    except ValueError:
        raise ValueError("This is not a certificate in PEM form") from None
    return text.strip()


def wwn(text: str) -> str:
    """As the pre-boot stage spells one: `0x` and lower-case hex."""
    digits = re.sub(r"^(wwn-|nvme-)?(0x|naa\.|eui\.)?|[:\s-]", "", text.strip().lower())
    if not re.fullmatch(r"[0-9a-f]{16}|[0-9a-f]{32}", digits):
        raise ValueError(f"{text!r} is not a WWN, like 0x5000c500a1b2c3d4")
    return f"0x{digits}"
