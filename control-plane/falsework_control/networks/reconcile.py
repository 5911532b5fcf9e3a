"""The networks' background work."""

from falsework_control.frame.reconcilers import periodic
from falsework_control.networks import switch

periodic(seconds=switch.LONGEST_PAUSE_SECONDS)(switch.retry_releases)
