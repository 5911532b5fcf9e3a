"""An Ironic plug-in that boots the Falsework VMM.

It never calls the control plane. The control plane polls Ironic, and tells the plug-in what it has
heard from the VMM by vendor passthru.
"""
