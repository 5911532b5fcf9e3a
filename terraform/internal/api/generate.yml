package: api
output: client.gen.go
generate:
  models: true
  client: true
compatibility:
  always-prefix-enum-values: true
output-options:
  skip-enum-validate: true
  # Reply decodes every answer, so the typed wrappers would go unused.
  user-templates:
    client-with-responses.tmpl: "\n\n"
  type-mapping:
    integer:
      default: {type: int64}
    number:
      default: {type: float64}
    string:
      formats:
        uuid: {type: string}
  include-operation-ids: [
    show_caller,
    create_project, show_project, update_project, delete_project,
    set_member, show_member, remove_member, show_quotas, update_quotas,
    create_token, show_token, revoke_token, create_ssh_key, show_ssh_key, delete_ssh_key, list_ssh_keys,
    create_flavor, show_flavor, update_flavor, delete_flavor,
    create_network, show_network, update_network, delete_network,
    create_subnet, update_subnet, delete_subnet,
    create_address, show_address, update_address, delete_address, attach_address, detach_address,
    create_image_import, show_image_import, upload_image_piece, cancel_image_import,
    show_image, update_image, delete_image,
    create_node, show_node, update_node, delete_node,
    commission_node, begin_node_maintenance, end_node_maintenance,
    create_instance, show_instance, update_instance, reinstall_instance, delete_instance,
    encrypt_instance, decrypt_instance, create_approval, show_approval, delete_approval,
    create_branch, fork_branch, show_branch, update_branch, delete_branch,
    show_branch_acl, set_branch_acl, show_file_acl, set_file_acl,
    create_view, show_view, update_view, delete_view,
    create_mount, show_mount, update_mount, delete_mount, show_file_host,
    stop_instance, start_instance, resize_instance, equip_instance, move_instance, show_interface, update_interface,
    create_host, show_host, update_host, delete_host, create_snapshot, show_snapshot, delete_snapshot,
    create_service, show_service, update_service, delete_service,
    create_policy, show_policy, update_policy, delete_policy,
  ]
