# An operator's part: nodes from a file, a flavor, and a project with its limits, network and token.

terraform {
  required_providers {
    falsework = { source = "falsework/falsework" }
  }
}

variable "node_file" {
  description = "A CSV file with the columns name, mac, bmc_address and bmc_username."
  type        = string
}

variable "bmc_password" {
  type      = string
  sensitive = true
}

variable "project" {
  type    = string
  default = "shop"
}

resource "falsework_node" "all" {
  for_each     = { for row in csvdecode(file(var.node_file)) : row.name => row }
  name         = each.key
  mac          = each.value.mac
  bmc_address  = each.value.bmc_address
  bmc_username = each.value.bmc_username
  bmc_password = var.bmc_password
  tags         = [var.project]
}

resource "falsework_flavor" "theirs" {
  name      = var.project
  node_tags = [var.project]
}

resource "falsework_project" "this" {
  name = var.project
}

resource "falsework_quota" "this" {
  project = falsework_project.this.name
  limits  = { instances = length(falsework_node.all) }
}

resource "falsework_network" "lan" {
  project = falsework_project.this.name
  name    = "lan"
  default = true
  vlan    = 100
  subnets = [{ cidr = "192.0.2.0/24", gateway = "192.0.2.1" }]
}

resource "falsework_token" "ci" {
  project = falsework_project.this.name
  name    = "ci"
  role    = "member"
}

output "ci_token" {
  value     = falsework_token.ci.token
  sensitive = true
}
