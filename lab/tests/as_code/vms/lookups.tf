data "falsework_service" "net" {
  name = falsework_service.net.id
}

data "falsework_snapshot" "it" {
  name = falsework_snapshot.it.id
}

data "falsework_qos" "it" {
  name = falsework_qos.it.id
}

output "found" {
  value = [
    data.falsework_service.net.firewall[0].ports,
    data.falsework_snapshot.it.state,
    data.falsework_qos.it.weight,
  ]
}
