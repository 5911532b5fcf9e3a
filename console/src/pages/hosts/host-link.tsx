import { Link } from "wouter";
import { useSession } from "../../shell/session";

/** Only operators have a host's page. */
export function HostLink({ name }: { name: string }) {
  return useSession().can("operator") ? <Link href={`/hosts/${name}`}>{name}</Link> : name;
}
