# Branches and what is made of them, in spellings that the API does not keep.

terraform {
  required_providers {
    falsework = { source = "falsework/falsework" }
  }
}

variable "project_id" {}
variable "host" {}
variable "second" { default = false }

resource "falsework_branch" "it" {
  name          = var.second ? "site" : "web"
  source        = var.second ? "elsewhere" : "base"
  at            = 2
  keep_versions = var.second ? null : 5
  keep_days     = var.second ? 30 : null
}

resource "falsework_branch" "empty" {
  name = "empty"
}

resource "falsework_branch" "snapshot" {
  name   = "monday"
  kind   = "snapshot"
  source = falsework_branch.empty.id
}

resource "falsework_branch_acl" "it" {
  branch = falsework_branch.it.id
  grants = { "project:${var.project_id}" = var.second ? "on" : "own" }
}

resource "falsework_file_acl" "it" {
  branch = falsework_branch.it.id
  path   = "/etc/motd"
  grants = merge({ "project:${var.project_id}" = "cwr" }, var.second ? { everyone = "r" } : {})
}

resource "falsework_view" "it" {
  name = "web"
  attachments = concat(
    [
      { at = "/", branch = falsework_branch.it.name, mode = "read-write" },
      { at = "/tmp", mode = "volatile" },
    ],
    var.second ? [{ at = "/old", branch = falsework_branch.it.id, path = "/etc", mode = "read-only" }] : [],
  )
}

resource "falsework_mount" "it" {
  name    = "web-1"
  view    = falsework_view.it.name
  host    = var.host
  clients = var.second ? [] : ["192.0.2.7", "2001:DB8:0::/64"]
  hoard   = var.second
}
