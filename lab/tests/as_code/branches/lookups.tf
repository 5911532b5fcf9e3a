data "falsework_branch" "it" {
  name = falsework_branch.it.name
}

data "falsework_view" "it" {
  name = falsework_view.it.name
}

data "falsework_mount" "it" {
  name = falsework_mount.it.name
}

output "found" {
  value = [data.falsework_branch.it.id, data.falsework_view.it.id, data.falsework_mount.it.options]
}
