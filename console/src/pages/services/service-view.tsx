import { Link, useLocation } from "wouter";
import { api } from "../../api/client";
import { useApi } from "../../api/queries";
import { useSession } from "../../shell/session";
import { Action } from "../../ui/action";
import { Check, Input } from "../../ui/fields";
import { count, size } from "../../ui/format";
import { Card, Loaded, Notice, Page, Tabs } from "../../ui/page";
import { Table } from "../../ui/table";
import { Timeline } from "../../ui/timeline";
import { Digest, Facts, State } from "../../ui/values";
import { HostLink } from "../hosts/host-link";
import { useNames } from "../instances/instance-fields";
import { Denials } from "../policies/denial-list";
import { PolicyLink } from "../policies/policy-fields";
import { Firewall } from "./firewall";
import { type Service, serviceBody, ServiceFields } from "./service-fields";

type Props = { service: Service };

export function ServiceView({ id }: { id: string }) {
  const { can } = useSession();
  const query = useApi(
    ["service", id],
    () => api.GET("/services/{service}", { params: { path: { service: id } } }),
    () => 3,
  );
  return (
    <Loaded query={query}>
      {(service) => (
        <Page
          title={service.name}
          under="Services"
          badges={<State value={service.state} />}
          actions={can("admin", service.project) && <Actions service={service} />}
        >
          <Notice>{service.trouble}</Notice>
          <Tabs
            tabs={{
              Summary: <Summary service={service} />,
              Denials: service.kind === "file" && can("admin", service.project) && (
                <Denials of={{ project: service.project, service: service.id }} />
              ),
              Timeline: <Timeline id={service.id} />,
            }}
          />
        </Page>
      )}
    </Loaded>
  );
}

function Summary({ service }: Props) {
  const { policy, project } = service;
  const isFile = service.kind === "file";
  return (
    <>
      <div className="columns">
        <Card title={isFile ? "File service" : "Network service"}>
          <Facts
            facts={{
              Project: project,
              Host: <HostLink name={service.host} />,
              Size: `${count(service.cpu_count, "CPU")}, ${size(service.memory_bytes)}`,
              Image: (
                <>
                  <Digest value={service.release} />{" "}
                  {service.upgradable && <State value="outdated" tone="warn" />}
                </>
              ),
              Upgrades: service.auto_upgrade ? "automatic" : "on request",
              Restarts: `${service.restarts}, after faults`,
              ...(isFile && {
                Policy: policy ? (
                  <PolicyLink name={policy} project={project} />
                ) : (
                  "None, so labelled files are closed."
                ),
              }),
            }}
          />
        </Card>
        {!isFile && (
          <Card title="Firewall">
            <Firewall rules={service.firewall} />
          </Card>
        )}
      </div>
      <Card title="Clients">
        <Table
          label="clients"
          rows={service.clients}
          identify={(row) => row.instance_id}
          empty="It has no client. Name it when you create a VM, or equip one that is stopped."
          columns={{
            Instance: (row) => <Link href={`/instances/${row.instance_id}`}>{row.instance}</Link>,
            Link: (row) => <State value={row.connected ? "connected" : "not connected"} />,
            Boot: isFile && ((row) => row.measurement && <Digest value={row.measurement} />),
            Level: isFile && ((row) => row.level),
            Requests: (row) => row.requests.toLocaleString("en"),
            Note: (row) => row.trouble,
          }}
        />
      </Card>
    </>
  );
}

function Actions({ service }: Props) {
  const [, navigate] = useLocation();
  const policies = useNames("/policies", service.project).data;
  const { name, kind } = service;
  const path = { service: service.id };
  const params = { path };
  const pause =
    kind === "file"
      ? "Its clients wait, and connect again."
      : "Its clients connect again, but their open connections end.";
  return (
    <>
      {policies && (
        <Action
          label="Edit"
          of={name}
          run={(form) =>
            api.PATCH("/services/{service}", { params, body: form.edited(serviceBody) })
          }
        >
          <Input name="name" label="Name" defaultValue={name} required />
          <ServiceFields kind={kind} policies={policies} service={service} />
        </Action>
      )}
      <Action
        label="Restart"
        of={name}
        run={() => api.POST("/services/{service}/restart", { params })}
      >
        <p>{pause}</p>
      </Action>
      {service.upgradable && (
        <Action
          label="Upgrade"
          of={name}
          run={() => api.POST("/services/{service}/upgrade", { params })}
        >
          <p>It restarts with the newest image. {pause}</p>
        </Action>
      )}
      <Action
        danger
        label="Delete"
        of={name}
        run={(form) =>
          api.DELETE("/services/{service}", {
            params: { path, query: { force: form.flag("force") } },
          })
        }
        after={() => navigate("/services")}
      >
        <p>It must have no client.</p>
        {kind === "file" && <Check name="force" label="Lose the writes that it has yet to land" />}
      </Action>
    </>
  );
}
