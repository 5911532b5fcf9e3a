"""falsework-boot: DHCP, TFTP and HTTP for nodes that boot. It has no database."""
