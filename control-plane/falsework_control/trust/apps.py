from django.apps import AppConfig


class TrustConfig(AppConfig):
    name = "falsework_control.trust"

    def ready(self) -> None:
        from falsework_control.nodes import exports
        from falsework_control.trust import attestation

        exports.handle_attestation(attestation.attest)
