"""Says in plain words what Ironic's errors mean."""

import re

REFUSED_PASSWORD = "The BMC refused the user name or password."

_CAUSES = {
    r"code 40[13]\b|Unauthorized|RAKP|Invalid user name|invalid credentials": REFUSED_PASSWORD,
    r"Fingerprints did not match": "The BMC's certificate is not the pinned one.",
    r"CERTIFICATE_VERIFY_FAILED": (
        "The BMC's certificate is not trusted. Give its CA (bmc_ca), pin it"
        " (bmc_certificate_sha256), or opt out of the check (bmc_insecure)."
    ),
    r"WRONG_VERSION_NUMBER": "The BMC does not speak HTTPS at that address.",
    r"Read timed out": "The BMC took too long to answer.",
    r"Name or service not known|Failed to resolve": "The BMC's host name does not resolve.",
    r"Connection refused": "The BMC refused the connection.",
    r"ConnectTimeout|No route to host|unreachable": "The BMC cannot be reached.",
    r"returned code (5\d\d)": r"The BMC answered with an error of its own (HTTP \1).",
    r"Resource \S+ not found": "The BMC has no Redfish system at that address.",
    r"Unable to determine default 'ComputerSystem'|UnknownDefaultError": (
        "The BMC manages several systems; end its address with /redfish/v1/Systems/ID."
    ),
    r"boot override '(\w+)', and then forgot": r"The BMC forgets its boot override (\1).",
    r"HttpBootUri is missing": "The BMC takes no URL for HTTP boot. Choose another boot method.",
    r"Failed to set node power state to power (on|off)": r"The BMC did not power the node \1.",
    r"IPMI call failed": "The BMC does not answer IPMI, or refuses the user name or password.",
    r"(deploy|rescue)_(kernel|ramdisk)": (
        "This needs the ramdisk of Ironic's agent, and FALSEWORK_RAMDISK_DIR names none."
    ),
    r"[Tt]imeout reached while|[Ii]nspection timeout": "Ironic's agent did not call back in time.",
    r"conductor (re)?start|conductor take over": "Ironic restarted in the middle of the work.",
}
_MAX_LENGTH = 500


def explain(error: str | None) -> str:
    if not error:
        return ""
    for pattern, sentence in _CAUSES.items():
        if found := re.search(pattern, error):
            return found.expand(sentence)
    # A URL's query may hold a grant.
    error = re.sub(r"(https?://[^\s?]+)\?\S+", r"\1", " ".join(error.replace("\0", "").split()))
    return f"Ironic says: {error[:_MAX_LENGTH].rstrip('.')}."
