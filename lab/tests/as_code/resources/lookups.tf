# Each data source but the instance's.

data "falsework_project" "it" {
  name = falsework_project.it.name
}

data "falsework_flavor" "it" {
  name = falsework_flavor.it.name
}

data "falsework_node" "it" {
  name = falsework_node.it.name
}

data "falsework_address" "it" {
  project = falsework_project.it.name
  name    = falsework_address.it.name
}

data "falsework_image" "it" {
  project = falsework_project.it.name
  name    = falsework_image.it.name
}

data "falsework_network" "it" {
  project = falsework_project.it.name
  name    = falsework_network.it.name
}

data "falsework_ssh_key" "it" {
  project = falsework_project.it.name
  name    = falsework_ssh_key.it.name
}

output "found" {
  value = {
    address = data.falsework_address.it.id
    flavor  = data.falsework_flavor.it.id
    image   = data.falsework_image.it.id
    network = data.falsework_network.it.id
    node    = data.falsework_node.it.id
    project = data.falsework_project.it.id
    ssh_key = data.falsework_ssh_key.it.id
  }
}
