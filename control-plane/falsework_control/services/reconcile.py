from falsework_control.frame.reconcilers import periodic
from falsework_control.services import catalog, denials

periodic(seconds=10)(catalog.upgrade_next)
periodic(seconds=3600)(denials.forget_old)
