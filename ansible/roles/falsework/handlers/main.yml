---
- name: Restart Redis
  ansible.builtin.systemd_service:
    name: redis-server
    state: restarted

- name: Reload nginx
  ansible.builtin.systemd_service:
    name: nginx
    state: reloaded
