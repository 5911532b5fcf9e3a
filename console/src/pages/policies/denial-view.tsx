import { Link } from "wouter";
import { api, type Schemas } from "../../api/client";
import { useApi, whole } from "../../api/queries";
import { Card, Loaded, Page } from "../../ui/page";
import { Copyable, Facts, When } from "../../ui/values";
import type { Service } from "../services/service-fields";
import { PolicyLink } from "./policy-fields";
import { Verdict } from "./verdict";

type Denial = Schemas["DenialOut"];

export function DenialView({ id }: { id: string }) {
  const query = useApi(["denial", id], () =>
    api.GET("/denials/{denial}", { params: { path: { denial: id } } }),
  );
  return (
    <Loaded query={query}>
      {(denial) => (
        <Page title="Why was this denied?" under="Denials">
          <div className="columns">
            <Then denial={denial} />
            <Now denial={denial} />
          </div>
        </Page>
      )}
    </Loaded>
  );
}

function Then({ denial }: { denial: Denial }) {
  return (
    <Card title="Then">
      <Verdict allowed={false} reason={denial.reason} />
      <Facts
        facts={{
          Time: <When at={denial.created_at} />,
          Instance: denial.instance,
          [`Wanted to ${denial.access}`]: <code>{`${denial.tag}:${denial.path}`}</code>,
          Label: denial.label,
          "Its boot": denial.measurement && <Copyable text={denial.measurement} />,
          "Its level": denial.level,
          "Level needed": denial.needed_level ?? "None would have done.",
          Service: denial.service,
          Policy: denial.policy || "It had none.",
        }}
      />
    </Card>
  );
}

/** A denial outlasts its service, so that is looked for in a list. */
function Now({ denial }: { denial: Denial }) {
  const project = denial.project_id;
  const services = useApi(["services", project], () =>
    whole((query) => api.GET("/services", { params: { query: { ...query, project } } })),
  );
  return (
    <Card title="Now">
      <Loaded query={services}>
        {(all) => {
          const service = all.find(({ id }) => id === denial.service_id);
          return service ? <Anew denial={denial} service={service} /> : <p>Its service is gone.</p>;
        }}
      </Loaded>
    </Card>
  );
}

function Anew({ denial, service }: { denial: Denial; service: Service }) {
  const { policy, project } = service;
  const link = <Link href={`/services/${service.id}`}>{service.name}</Link>;
  if (!policy) return <p>{link} has no policy, so every labelled file is closed.</p>;
  const client = service.clients.find(({ instance_id }) => instance_id === denial.instance_id);
  const asked = { denial, policy, project };
  return (
    <>
      <p>
        {link} has the policy <PolicyLink name={policy} project={project} />. For the same boot and
        label, it says:
      </p>
      <Asked {...asked} measurement={denial.measurement || undefined} />
      {client?.measurement && client.measurement !== denial.measurement && (
        <>
          <p>
            <Link href={`/instances/${client.instance_id}`}>{client.instance}</Link> now has another
            boot. For that one, it says:
          </p>
          <Asked {...asked} measurement={client.measurement} />
        </>
      )}
    </>
  );
}

function Asked(props: { denial: Denial; policy: string; project: string; measurement?: string }) {
  const { denial, policy, project, measurement } = props;
  const query = { project, measurement, label: denial.label, access: denial.access };
  const verdict = useApi(["verdict", policy, query], () =>
    api.GET("/policies/{policy}/verdict", { params: { path: { policy }, query } }),
  );
  return <Loaded query={verdict}>{(found) => <Verdict {...found} />}</Loaded>;
}
