# A VM and all that only VMs have, in spellings that the API does not keep.

terraform {
  required_providers {
    falsework = { source = "falsework/falsework" }
  }
}

variable "image" {}
variable "second" { default = false }
variable "flavor" { default = "small" }
variable "small" { default = "small" }
variable "host" { default = "host1" }
variable "disk_host" { default = null }
variable "served" { default = false }
variable "user_data" { default = null }

resource "falsework_policy" "it" {
  name = "strict"
}

resource "falsework_service" "files" {
  name   = "files"
  kind   = "file"
  host   = "host1"
  policy = var.second ? null : falsework_policy.it.id
}

resource "falsework_service" "net" {
  name   = "net"
  kind   = "network"
  beside = falsework_service.files.id
  wait   = false
  firewall = concat(
    var.second ? [{ action = "deny", direction = "in", peer = "2001:DB8:0::7" }] : [],
    [{ action = "allow", direction = "in", protocol = "tcp", ports = "80" }],
  )
}

resource "falsework_instance" "it" {
  name            = "web"
  kind            = "vm"
  image           = var.image
  flavor          = var.flavor
  host            = var.host
  disk_host       = var.disk_host
  user_data       = var.user_data
  views           = [{ tag = "data", view = "data", service = var.served ? falsework_service.files.id : null }]
  network_service = var.served ? falsework_service.net.id : null
  force_stop      = true
}

resource "falsework_qos" "it" {
  instance                   = falsework_instance.it.id
  interface                  = "disk"
  guarantee_bytes_per_second = var.second ? null : 1048576
  limit_bytes_per_second     = var.second ? null : 67108864
  weight                     = 7
}

resource "falsework_snapshot" "it" {
  name     = "monday"
  instance = falsework_instance.it.id
}

resource "falsework_snapshot" "twin" {
  name     = "twin"
  instance = falsework_instance.it.id
}

resource "falsework_instance" "clone" {
  name     = "clone"
  kind     = "vm"
  flavor   = var.small
  snapshot = falsework_snapshot.it.id
}
