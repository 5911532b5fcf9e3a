from falsework_control.accounts.routing import Router

router = Router(tags=["instances"])
