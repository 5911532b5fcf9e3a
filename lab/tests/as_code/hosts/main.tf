# A host that no agent joins and a policy that no service has, so nothing boots.

terraform {
  required_providers {
    falsework = { source = "falsework/falsework" }
  }
}

variable "name" {}
variable "second" { default = false }

resource "falsework_host" "it" {
  name                  = var.name
  rack                  = var.second ? null : "a1"
  tags                  = var.second ? [] : ["z", "a"]
  cpu_ratio             = var.second ? 1.1 : null
  disk_bytes_per_second = var.second ? null : 1048576
  draining              = var.second
}

resource "falsework_policy" "it" {
  name   = var.name
  boots  = [{ measurement = sha256("a boot"), level = var.second ? 1 : 2, description = "" }]
  labels = var.second ? null : [{ label = "secret", read = 2 }, { label = "open", read = 0, write = 0 }]
}

data "falsework_host" "it" {
  name = falsework_host.it.id
}

data "falsework_policy" "it" {
  name = falsework_policy.it.id
}

output "found" {
  value = [data.falsework_host.it.cpu_ratio, one(data.falsework_policy.it.boots).level]
}
