import { rate, size } from "../../ui/format";
import { Card } from "../../ui/page";
import { Facts, orDash } from "../../ui/values";
import type { Host } from "./host-fields";

export function Given(props: {
  what: string;
  given: number;
  total: number | null;
  format?: (amount: number) => string;
}) {
  const { what, given, total, format = String } = props;
  if (!total) return orDash(null);
  return (
    <span className="progress">
      <progress aria-label={`${what} given`} value={given} max={total} /> {format(given)} of{" "}
      {format(total)}
    </span>
  );
}

export function HostLoad({ host }: { host: Host }) {
  const { load } = host;
  const cpus = Math.floor(host.cpu_count * host.cpu_ratio);
  const guaranteed = (kind: "disk" | "network") => (
    <Given
      what={`Guarantees of the ${kind}`}
      given={load[`${kind}_guarantee_bytes_per_second`]}
      total={host[`${kind}_bytes_per_second`]}
      format={rate}
    />
  );
  return (
    <Card title="Given to its VMs and services">
      <Facts
        facts={{
          Machines: load.machines,
          "Virtual CPUs": <Given what="CPUs" given={load.cpu_count} total={cpus} />,
          Memory: (
            <Given
              what="Memory"
              given={load.memory_bytes}
              total={host.memory_bytes}
              format={size}
            />
          ),
          Disks: (
            <Given what="Disks" given={load.disk_bytes} total={host.disk_bytes} format={size} />
          ),
          "Disk guarantees": guaranteed("disk"),
          "Network guarantees": guaranteed("network"),
        }}
      />
    </Card>
  );
}
