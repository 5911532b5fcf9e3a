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
    - image
    - instance
    - membership
    - mount
    - network
    - node
    - node_import
    - project
    - quota
    - resource_info
    - rollout
    - ssh_key
    - token
    - view
