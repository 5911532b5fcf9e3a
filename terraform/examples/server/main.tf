# One server that takes your SSH key.

terraform {
  required_providers {
    falsework = { source = "falsework/falsework" }
  }
}

variable "image" {
  type    = string
  default = "debian"
}

variable "public_key_file" {
  type    = string
  default = "~/.ssh/id_ed25519.pub"
}

variable "zone" {
  type    = string
  default = null
}

resource "falsework_ssh_key" "mine" {
  name       = "mine"
  public_key = file(pathexpand(var.public_key_file))
}

resource "falsework_instance" "web" {
  name     = "web"
  image    = var.image
  zone     = var.zone
  ssh_keys = [falsework_ssh_key.mine.name]
  wait_for = "tcp:22"
}

output "address" {
  value = falsework_instance.web.address
}
