# Makes this Debian a VM host. The control plane sets `url` and `token` above.
set -eu

if ! command -v qemu-system-x86_64 >/dev/null; then
    # Without these the host still joins, and says what it lacks.
    { apt-get update && apt-get install --yes --no-install-recommends qemu-system-x86 ovmf swtpm e2fsprogs; } || true
fi
for program in falsework-host falsework-views; do
    TOKEN=$token python3 - "$url/agent/v1/host/programs/$program" >/usr/local/bin/$program <<'END'
import os, sys, urllib.request
asked = urllib.request.Request(sys.argv[1], headers={"Authorization": "Bearer " + os.environ["TOKEN"]})
sys.stdout.buffer.write(urllib.request.urlopen(asked, timeout=600).read())
END
    chmod 755 /usr/local/bin/$program
done
useradd --system --groups kvm falsework-host

# The card of the default route goes into a bridge with the switch's tap. The bridge takes over its
# MAC, and all that cloud-init has set for it.
card=$(ip route show default | sed -n '1s/.* dev \([^ ]*\).*/\1/p')
address=$(ip -4 -o address show dev "$card" | sed -n '1s/.* inet \([^/]*\).*/\1/p')
settings=$(networkctl status "$card" | sed -n 's/^ *Network File: //p')
cd /etc/systemd/network
printf '[NetDev]\nName=trunk\nKind=bridge\nMACAddress=%s\n' "$(cat "/sys/class/net/$card/address")" >05-trunk.netdev
printf '[NetDev]\nName=uplink\nKind=tap\n[Tap]\nUser=falsework-host\n' >05-uplink.netdev
{ printf '[Match]\nName=trunk\n'; awk '/^\[/ { skip = $0 == "[Match]" } !skip' "$settings"; } >05-trunk.network
for port in "$card" uplink; do
    printf '[Match]\nName=%s\n[Link]\nMTUBytes=%s\nRequiredForOnline=no\n[Network]\nBridge=trunk\n' \
        "$port" "$(cat "/sys/class/net/$card/mtu")" >"05-port-$port.network"
done
chmod 644 05-*
networkctl reload

(umask 077; cat >/etc/default/falsework-host) <<END
FALSEWORK_URL=$url
FALSEWORK_HOST_TOKEN=$token
FALSEWORK_HOST_ADDRESS=$address
FALSEWORK_HOST_UPLINK=uplink
END
cat >/etc/systemd/system/falsework-host.service <<'END'
[Unit]
Description=Falsework's VM host agent
Wants=network-online.target
After=network-online.target

[Service]
ExecStart=/usr/local/bin/falsework-host run
EnvironmentFile=/etc/default/falsework-host
User=falsework-host
StateDirectory=falsework-host
StateDirectoryMode=0700
RuntimeDirectory=falsework-host
RuntimeDirectoryMode=0700
# The VMs, and what serves them, outlive the agent.
RuntimeDirectoryPreserve=yes
KillMode=process
LimitNOFILE=65536
Restart=always
RestartSec=2

[Install]
WantedBy=multi-user.target
END
systemctl enable --now --no-block falsework-host
