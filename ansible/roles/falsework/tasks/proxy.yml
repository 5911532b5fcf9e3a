---
- name: Copy the certificate and its key
  when: falsework_tls_certificate != ''
  ansible.builtin.copy:
    src: "{{ [falsework_here, item.src | expanduser] | path_join }}"
    dest: /etc/falsework/tls/{{ item.dest }}
    mode: "{{ item.mode }}"
  loop:
    - {src: "{{ falsework_tls_key }}", dest: key.pem, mode: "0600"}
    - {src: "{{ falsework_tls_certificate }}", dest: certificate.pem, mode: "0644"}
  diff: false
  notify: Reload nginx

- name: Sign a certificate, unless there is one for this name with a month to go
  when: falsework_tls_certificate == ''
  vars:
    falsework_is_address: "{{ falsework_name is match('[0-9.]+$') }}"
  ansible.builtin.shell:
    chdir: /etc/falsework/tls
    cmd: |
      set -eu
      umask 022
      if ! openssl verify -trusted certificate.pem -partial_chain -attime "$(date --date '30 days' +%s)" \
          -verify_{{ 'ip' if falsework_is_address else 'hostname' }} {{ falsework_name }} certificate.pem; then
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 825 -subj /O=Falsework \
          -addext subjectAltName={{ 'IP' if falsework_is_address else 'DNS' }}:{{ falsework_name }} \
          -addext basicConstraints=critical,CA:FALSE -addext extendedKeyUsage=serverAuth \
          -keyout key.pem -out certificate.pem
        echo Signed
      fi
  register: falsework_certificate
  changed_when: "'Signed' in falsework_certificate.stdout_lines"
  notify: Reload nginx

- name: Configure nginx
  ansible.builtin.template:
    src: nginx.conf.j2
    dest: /etc/nginx/nginx.conf
    mode: "0644"
    validate: nginx -t -c %s
  notify: Reload nginx
