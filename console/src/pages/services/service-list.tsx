import { Link } from "wouter";
import { api } from "../../api/client";
import { useSession } from "../../shell/session";
import { Page, Tabs } from "../../ui/page";
import { PagedTable, TextFilter, usePage } from "../../ui/table";
import { State } from "../../ui/values";
import { HostLink } from "../hosts/host-link";
import { ServiceCreate } from "./service-create";
import { NO_SERVICE, ServiceMap } from "./service-map";

export function ServiceList() {
  const { can } = useSession();
  return (
    <Page title="Services" actions={can("admin") && <ServiceCreate />}>
      <div className="row filters">
        <TextFilter />
      </div>
      <Tabs tabs={{ Map: <ServiceMap />, Table: <ServiceTable /> }} />
    </Page>
  );
}

/** With a host, those of every project. */
export function ServiceTable({ host }: { host?: string }) {
  // No event says that a client has connected.
  const page = usePage(
    `services of ${host}`,
    ({ project, ...query }) =>
      api.GET("/services", { params: { query: { ...query, ...(host ? { host } : { project }) } } }),
    () => true,
  );
  return (
    <PagedTable
      label="services"
      page={page}
      empty={NO_SERVICE}
      columns={{
        Name: (row) => <Link href={`/services/${row.id}`}>{row.name}</Link>,
        Project: (row) => row.project,
        Kind: (row) => row.kind,
        State: (row) => <State value={row.state} />,
        Host: !host && ((row) => <HostLink name={row.host} />),
        Connected: ({ clients }) =>
          `${clients.filter(({ connected }) => connected).length} of ${clients.length}`,
        Policy: (row) => row.policy,
        Note: (row) => row.trouble ?? (row.upgradable && "There is a newer image."),
      }}
    />
  );
}
