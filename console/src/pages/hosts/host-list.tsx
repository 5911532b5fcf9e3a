import { Link } from "wouter";
import { api, data } from "../../api/client";
import { Action } from "../../ui/action";
import { size } from "../../ui/format";
import { Page } from "../../ui/page";
import { PagedTable, TextFilter, usePage } from "../../ui/table";
import { State } from "../../ui/values";
import { hostBody, HostFields, JoinToken } from "./host-fields";
import { Given } from "./host-load";

export function HostList() {
  // No event says that a host has fallen silent.
  const page = usePage(
    "hosts",
    ({ cursor, limit, search }) =>
      api.GET("/hosts", { params: { query: { cursor, limit, search } } }),
    () => true,
  );
  return (
    <Page
      title="Hosts"
      actions={
        <Action
          primary
          label="Add a host"
          run={(form) => data(api.POST("/hosts", { body: hostBody(form) }))}
          outcome={(host) => <JoinToken host={host} />}
        >
          <HostFields />
        </Action>
      }
    >
      <div className="row filters">
        <TextFilter />
      </div>
      <PagedTable
        label="hosts"
        page={page}
        empty="There is no host yet. A host is a server that runs VMs."
        columns={{
          Name: (host) => <Link href={`/hosts/${host.id}`}>{host.name}</Link>,
          State: (host) => <State value={host.state} />,
          Place: (host) => [host.zone, host.rack].filter(Boolean).join(", "),
          Machines: (host) => host.load.machines,
          CPUs: ({ load, cpu_count, cpu_ratio }) => (
            <Given what="CPUs" given={load.cpu_count} total={Math.floor(cpu_count * cpu_ratio)} />
          ),
          Memory: ({ load, memory_bytes }) => (
            <Given what="Memory" given={load.memory_bytes} total={memory_bytes} format={size} />
          ),
          "Free disk": (host) => host.seen_at && size(host.free_disk_bytes),
          Note: (host) => host.trouble ?? (host.seen_at && !host.has_kvm && "It has no KVM."),
        }}
      />
    </Page>
  );
}
