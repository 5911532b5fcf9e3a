---
- name: Look for the release
  ansible.builtin.stat:
    path: "{{ falsework_release }}"
  register: falsework_unpacked

- name: Bring it onto the host
  when: not falsework_unpacked.stat.exists
  block:
    - name: Copy its archive
      ansible.builtin.copy:
        src: "{{ falsework_folder }}/{{ falsework_archives[0][1] }}"
        dest: /opt/falsework/incoming/
        mode: "0600"
        directory_mode: "0755"

    # The folder gets its name only once it is whole and durable.
    - name: Check the archive, and unpack it
      ansible.builtin.shell:
        chdir: /opt/falsework/incoming
        creates: "{{ falsework_release }}"
        cmd: |
          set -eu
          umask 022
          sha256sum --check --strict
          rm -rf tree
          mkdir -p tree ../releases
          tar --extract --file {{ falsework_archives[0][1] | quote }} --directory tree
          sync --file-system tree
          mv tree {{ falsework_release | quote }}
          rm -r /opt/falsework/incoming
        stdin: "{{ falsework_archives[0][:2] | join('  ') }}"
