# Every resource but the instance, in spellings and orders that the API does not keep.

terraform {
  required_providers {
    falsework = { source = "falsework/falsework" }
  }
}

variable "name" {}
variable "node" {}
variable "public_key" {}
variable "file" {}
variable "second" { default = false }

resource "falsework_project" "it" {
  name        = var.name
  description = var.second ? "$${not a template} <b>é</b>" : null
}

resource "falsework_membership" "it" {
  project = falsework_project.it.name
  user    = upper(var.name)
  role    = var.second ? "admin" : "viewer"
}

resource "falsework_quota" "it" {
  project = falsework_project.it.name
  limits  = { instances = var.second ? 5 : 3, webhooks = var.second ? null : 2 }
}

resource "falsework_token" "it" {
  project = falsework_project.it.name
  name    = var.name
  role    = var.second ? "member" : "viewer"
}

resource "falsework_ssh_key" "it" {
  project    = falsework_project.it.id
  name       = var.name
  public_key = var.public_key
}

resource "falsework_flavor" "it" {
  name          = var.name
  cpu_count     = var.second ? 8 : 4
  node_tags     = var.second ? [] : ["nvme", "fast"]
  standby_nodes = var.second ? null : 2
}

resource "falsework_network" "it" {
  project = falsework_project.it.name
  name    = var.name
  mtu     = var.second ? 9000 : null
  subnets = [
    { cidr = "2001:DB8:0::/64", dns_servers = var.second ? null : ["2001:DB8::0:53"] },
    { cidr = "192.0.2.0/24", gateway = var.second ? null : "192.0.2.1" },
    {
      cidr            = var.second ? "198.51.100.0/24" : "198.51.100.0/25"
      dns_search      = ["Shop.Example"]
      routes          = [{ destination = "203.0.113.0/24", gateway = "198.51.100.1" }]
      reserved_ranges = [{ first = "198.51.100.20", last = "198.51.100.29" }, { first = "198.51.100.2", last = "198.51.100.9" }]
    },
  ]
}

resource "falsework_address" "it" {
  project = falsework_project.it.name
  name    = var.second ? "renamed" : var.name
  network = falsework_network.it.id
  address = "2001:DB8::0:7"
  virtual = true
}

resource "falsework_image" "it" {
  project     = falsework_project.it.name
  name        = var.name
  file        = var.file
  checksum    = filesha256(var.file)
  shared_with = var.second ? ["default"] : []
}

resource "falsework_approval" "it" {
  rack         = var.name
  reason       = var.second ? "New firmware" : null
  measurements = [{ pcr = 2, digest = sha256("card") }, { pcr = 0, digest = sha256("board") }]
}

resource "falsework_node" "it" {
  name               = var.node.name
  mac                = upper(replace(var.node.mac, ":", "-"))
  bmc_address        = "${var.node.bmc_address}/"
  bmc_username       = var.node.bmc_username
  bmc_password       = var.node.bmc_password
  rack               = var.second ? "B2" : "A1"
  tags               = ["z", "a"]
  maintenance_reason = var.second ? "New fans" : null
  commission         = var.second ? "as-is" : null

  timeouts {
    create = "10m"
  }
}
