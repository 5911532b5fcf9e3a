---
requires_ansible: ">=2.19.0"
action_groups:
  falsework:
    - address
    - adoption
    - approval
    - flavor
    - image
    - instance
    - membership
    - network
    - node
    - node_import
    - project
    - quota
    - resource_info
    - rollout
    - ssh_key
    - token
