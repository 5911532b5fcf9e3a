import { Link } from "wouter";
import { api } from "../../api/client";
import { useApi, whole } from "../../api/queries";
import { useSession } from "../../shell/session";
import { Icon } from "../../ui/icon";
import { Card, Empty, Loaded } from "../../ui/page";
import { useEmptyText } from "../../ui/table";
import { useUrl } from "../../ui/url";
import { toneOf } from "../../ui/values";
import { type HostMap, mapsOf } from "./map-layout";
import type { Service } from "./service-fields";

export const NO_SERVICE =
  "There is no service. A service is a small VM that holds other VMs' files or network stacks.";

export function ServiceMap() {
  const { project } = useSession();
  const [{ search }] = useUrl();
  const empty = useEmptyText(NO_SERVICE);
  const services = useApi(
    ["service map", project, search],
    () =>
      whole((query) => api.GET("/services", { params: { query: { ...query, project, search } } })),
    (all) => all.length > 0 && 3,
  );
  return (
    <Loaded query={services}>
      {(all) =>
        all.length ? (
          <>
            <div className="columns">
              {mapsOf(all).map((map) => (
                <Host key={map.host} map={map} />
              ))}
            </div>
            <small>A line is shared memory. It is dashed while its client is not connected.</small>
          </>
        ) : (
          <Empty>{empty}</Empty>
        )
      }
    </Loaded>
  );
}

/** Both lists are spread evenly over one height, so a line's ends need no measuring. */
function Host({ map: { host, services, clients } }: { map: HostMap<Service> }) {
  const middle = (index: number, list: unknown[]) => (index + 0.5) / list.length;
  return (
    <Card title={`Host ${host}`}>
      <div className="service-map">
        <ul aria-label={`Services on ${host}`}>
          {services.map(({ id, name, kind, state }) => (
            <li key={id} className={toneOf(state)}>
              <Link href={`/services/${id}`}>
                <strong>
                  <Icon name={kind} /> {name}
                </strong>
                <small>
                  {kind}, {state}
                </small>
              </Link>
            </li>
          ))}
        </ul>
        <svg viewBox="0 0 1 1" preserveAspectRatio="none" aria-hidden>
          {clients.flatMap(({ id, links }, client) =>
            links.map(({ service, connected }) => {
              const [from, to] = [middle(service, services), middle(client, clients)];
              return (
                <path
                  key={`${id} ${service}`}
                  className={connected ? "good" : "plain"}
                  d={`M0 ${from}C.5 ${from} .5 ${to} 1 ${to}`}
                />
              );
            }),
          )}
        </svg>
        <ul aria-label={`Clients on ${host}`}>
          {clients.map(({ id, name, links }) => {
            const named = (wanted: boolean) =>
              links
                .filter(({ connected }) => connected === wanted)
                .map(({ service }) => services[service]?.name)
                .join(", ");
            const [served, waiting] = [named(true), named(false)];
            const told = [served && `uses ${served}`, waiting && `not connected to ${waiting}`];
            return (
              <li key={id} className={waiting ? "plain" : "good"}>
                <Link href={`/instances/${id}`}>
                  <strong>
                    <Icon name="instance" /> {name}
                  </strong>
                  <small>{told.filter(Boolean).join("; ")}</small>
                </Link>
              </li>
            );
          })}
          {!clients.length && <li className="muted">No client yet</li>}
        </ul>
      </div>
    </Card>
  );
}
