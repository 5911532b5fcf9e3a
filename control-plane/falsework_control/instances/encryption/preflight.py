"""What is known beforehand of whether a server can take a conversion."""

from falsework_control.instances.models import DeployMethod, Instance
from falsework_control.nodes import hardware
from falsework_control.nodes.models import Trust


def unfit_reason(instance: Instance) -> str | None:
    node, deployment = instance.node, instance.deployment
    assert node
    if node.trust == Trust.UNTRUSTED:
        return f"Its node is not trusted. {node.trust_reason}"
    if deployment.key_id:
        return None
    if (image := deployment.image_version) and not image.streamable:
        return f"The VMM cannot boot its image: {image.unstreamable_reason}"
    if node.vmm_unsupported:
        return f"The VMM cannot run on its node: {node.vmm_unsupported}."
    if (inventory := hardware.inventory_of(node)) is None:
        return None
    if not inventory.tpm:
        return "Its node has no TPM 2.0."
    is_adopted = deployment.method == DeployMethod.ADOPTED
    if is_adopted and len(inventory.disks) > 1 and not node.root_disk_hint:
        return "Its node has several disks, and no root-disk hint says which one the OS is on."
    return None


def warning(instance: Instance) -> str:
    """What its owner should know before saying yes."""
    node = instance.node
    assert node
    unseen = " Its hardware is not known yet; if unfit, it restarts as it was."
    return f"Its OS loses the NIC {node.mac}.{'' if node.inventory else unseen}"
