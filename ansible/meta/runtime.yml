---
requires_ansible: ">=2.19.0"
action_groups:
  falsework:
    - address
    - adoption
    - approval
    - branch
    - branch_acl
    - file_acl
    - flavor
    - host
    - image
    - instance
    - membership
    - mount
    - network
    - node
    - node_import
    - policy
    - project
    - qos
    - quota
    - resource_info
    - rollout
    - service
    - snapshot
    - ssh_key
    - token
    - view
