# Three servers in three racks, and a virtual IP that the first of them alive holds.

terraform {
  required_providers {
    falsework = { source = "falsework/falsework" }
  }
}

variable "image" {
  type    = string
  default = "debian"
}

variable "zone" {
  type    = string
  default = null
}

resource "falsework_address" "virtual" {
  name    = "cluster"
  virtual = true
}

# Reserved first, so that each member's user data can name the others.
resource "falsework_address" "member" {
  count = 3
  name  = "cluster-${count.index + 1}"
}

resource "falsework_instance" "member" {
  count              = 3
  name               = "cluster-${count.index + 1}"
  image              = var.image
  zone               = var.zone
  spread_group       = "cluster"
  reserved_addresses = [falsework_address.member[count.index].id]
  tags               = ["cluster"]

  user_data = templatefile("${path.module}/hold-address.sh.tftpl", {
    virtual = falsework_address.virtual.address
    own     = falsework_address.member[count.index].address
    seniors = slice(falsework_address.member[*].address, 0, count.index)
  })
}

output "virtual_ip" {
  value = falsework_address.virtual.address
}

output "members" {
  value = { for member in falsework_instance.member : member.name => member.address }
}
