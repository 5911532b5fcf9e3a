import { Link } from "wouter";
import { api } from "../../api/client";
import { useApi } from "../../api/queries";
import { size } from "../../ui/format";
import { Card, Loaded, Notice, Page, Tabs } from "../../ui/page";
import { PagedTable, usePage } from "../../ui/table";
import { Timeline } from "../../ui/timeline";
import { Facts, State, When } from "../../ui/values";
import { ServiceTable } from "../services/service-list";
import { HostActions } from "./host-actions";
import type { Host } from "./host-fields";
import { HostLoad } from "./host-load";

export function HostView({ id }: { id: string }) {
  const query = useApi(
    ["host", id],
    () => api.GET("/hosts/{host}", { params: { path: { host: id } } }),
    () => 3,
  );
  return (
    <Loaded query={query}>
      {(host) => (
        <Page
          title={host.name}
          under="Hosts"
          badges={<State value={host.state} />}
          actions={<HostActions host={host} />}
        >
          <Notice>{host.trouble}</Notice>
          <Tabs
            tabs={{
              Summary: (
                <>
                  <div className="columns">
                    <HostLoad host={host} />
                    <Details host={host} />
                  </div>
                  <Vms host={host} />
                </>
              ),
              Services: <ServiceTable host={host.name} />,
              Timeline: <Timeline id={host.id} />,
            }}
          />
        </Page>
      )}
    </Loaded>
  );
}

function Details({ host }: { host: Host }) {
  const { seen_at, instance_id } = host;
  return (
    <Card title="Server">
      <Facts
        facts={{
          Address: host.address && <code>{host.address}</code>,
          CPUs: seen_at && `${host.cpu_count}, ${host.has_kvm ? "with KVM" : "without KVM"}`,
          "Free disk": seen_at && size(host.free_disk_bytes),
          QoS: host.qos ? "on" : "off",
          Place: [host.zone, host.rack].filter(Boolean).join(", "),
          Tags: host.tags.join(", "),
          "Runs as": instance_id && <Link href={`/instances/${instance_id}`}>An instance</Link>,
          "Last heard": <When at={seen_at} />,
        }}
      />
    </Card>
  );
}

function Vms({ host }: { host: Host }) {
  const page = usePage(`VMs of ${host.id}`, ({ cursor, limit }) =>
    api.GET("/instances", { params: { query: { cursor, limit, host: host.id } } }),
  );
  return (
    <Card title="VMs">
      <PagedTable
        label="VMs"
        page={page}
        empty="It has no VM."
        columns={{
          Name: (row) => <Link href={`/instances/${row.id}`}>{row.name}</Link>,
          Project: (row) => row.project,
          State: (row) => <State value={row.state} />,
          CPUs: ({ vm }) => vm?.cpu_count,
          Memory: ({ vm }) => vm && size(vm.memory_bytes),
          Disk: ({ vm }) => vm && `${size(vm.disk_bytes)} on ${vm.disk_host}`,
        }}
      />
    </Card>
  );
}
