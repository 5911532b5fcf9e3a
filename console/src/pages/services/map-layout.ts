import type { Schemas } from "../../api/client";

type Client = Pick<Schemas["ServiceClientOut"], "instance" | "instance_id" | "connected">;

interface Served {
  host: string;
  clients: Client[];
}

export interface HostMap<S> {
  host: string;
  services: S[];
  /** Each VM once, with its links. A link names its service by its place in `services`. */
  clients: { id: string; name: string; links: { service: number; connected: boolean }[] }[];
}

/** Each client lies at the mean of its services' places, so that few lines cross. */
export function mapsOf<S extends Served>(all: S[]): HostMap<S>[] {
  const hosts = [...new Set(all.map(({ host }) => host))].sort();
  return hosts.map((host) => {
    const services = all.filter((service) => service.host === host);
    const byId = new Map<string, HostMap<S>["clients"][number]>();
    services.forEach(({ clients }, service) => {
      for (const { instance_id: id, instance: name, connected } of clients) {
        const links = [...(byId.get(id)?.links ?? []), { service, connected }];
        byId.set(id, { id, name, links });
      }
    });
    const mean = (links: { service: number }[]) =>
      links.reduce((sum, { service }) => sum + service, 0) / links.length;
    const clients = [...byId.values()].sort((a, b) => mean(a.links) - mean(b.links));
    return { host, services, clients };
  });
}
