import type { ComponentType } from "react";
import type { Schemas } from "../api/client";
import { AuditLog } from "../pages/access/audit-log";
import { EventList } from "../pages/access/events";
import { ProjectList, ProjectView } from "../pages/access/projects";
import { SshKeyList } from "../pages/access/ssh-keys";
import { TokenList } from "../pages/access/tokens";
import { UsageView } from "../pages/access/usage";
import { UserList } from "../pages/access/users";
import { WebhookList } from "../pages/access/webhooks";
import { ApiReference } from "../pages/api-reference";
import { BranchList } from "../pages/branches/branch-list";
import { BranchView } from "../pages/branches/branch-view";
import { Doctor } from "../pages/doctor";
import { FileSearch } from "../pages/files/search";
import { FlavorList } from "../pages/flavors";
import { HostList } from "../pages/hosts/host-list";
import { HostView } from "../pages/hosts/host-view";
import { ImageList } from "../pages/images/image-list";
import { ImageView } from "../pages/images/image-view";
import { InstanceCreate } from "../pages/instances/instance-create";
import { InstanceList } from "../pages/instances/instance-list";
import { InstanceView } from "../pages/instances/instance-view";
import { AddressList } from "../pages/networks/addresses";
import { NetworkList, NetworkView } from "../pages/networks/networks";
import { NodeImport } from "../pages/nodes/node-import";
import { NodeList } from "../pages/nodes/node-list";
import { NodeView } from "../pages/nodes/node-view";
import { Overview } from "../pages/overview";
import { DenialList } from "../pages/policies/denial-list";
import { DenialView } from "../pages/policies/denial-view";
import { PolicyList } from "../pages/policies/policy-list";
import { PolicyView } from "../pages/policies/policy-view";
import { RolloutCreate } from "../pages/rollouts/rollout-create";
import { RolloutList, RolloutView } from "../pages/rollouts/rollouts";
import { ServiceList } from "../pages/services/service-list";
import { ServiceView } from "../pages/services/service-view";
import { TrustPage, TrustView } from "../pages/trust/trust";
import { FileHostList } from "../pages/views/file-hosts";
import { MountList } from "../pages/views/mount-list";
import { MountView } from "../pages/views/mount-view";
import { ViewList } from "../pages/views/view-list";
import { ViewView } from "../pages/views/view-view";
import { SnapshotList } from "../pages/vms/snapshots";
import type { IconName } from "../ui/icon";

export interface Section {
  title: string;
  icon: IconName;
  path: string;
  page: ComponentType;
  role?: Schemas["Role"];
  /** The page of one resource, at `<path>/<id>`. */
  view?: ComponentType<{ id: string }>;
  /** The page that makes one, at `<path>/new`. */
  create?: { title: string; page: ComponentType };
}

/** The navigation, the routes and the command palette all come from this table. */
export const GROUPS: Record<string, Section[]> = {
  Compute: [
    { title: "Overview", icon: "overview", path: "/", page: Overview },
    {
      title: "Instances",
      icon: "instance",
      path: "/instances",
      page: InstanceList,
      view: InstanceView,
      create: { title: "Create an instance", page: InstanceCreate },
    },
    {
      title: "Rollouts",
      icon: "rollout",
      path: "/rollouts",
      page: RolloutList,
      view: RolloutView,
      create: { title: "Start a rollout", page: RolloutCreate },
    },
    { title: "Images", icon: "image", path: "/images", page: ImageList, view: ImageView },
    { title: "Snapshots", icon: "snapshot", path: "/snapshots", page: SnapshotList },
    { title: "Flavors", icon: "flavor", path: "/flavors", page: FlavorList },
  ],
  Files: [
    { title: "Branches", icon: "branch", path: "/branches", page: BranchList, view: BranchView },
    { title: "Views", icon: "view", path: "/views", page: ViewList, view: ViewView },
    { title: "Mounts", icon: "mount", path: "/mounts", page: MountList, view: MountView },
    { title: "Find files", icon: "search", path: "/find", page: FileSearch },
  ],
  "Service VMs": [
    { title: "Services", icon: "service", path: "/services", page: ServiceList, view: ServiceView },
    { title: "Policies", icon: "policy", path: "/policies", page: PolicyList, view: PolicyView },
    {
      title: "Denials",
      icon: "denial",
      path: "/denials",
      role: "admin",
      page: DenialList,
      view: DenialView,
    },
  ],
  Infrastructure: [
    {
      title: "Nodes",
      icon: "node",
      path: "/nodes",
      role: "operator",
      page: NodeList,
      view: NodeView,
      create: { title: "Enrol nodes from a file", page: NodeImport },
    },
    {
      title: "Hosts",
      icon: "hypervisor",
      path: "/hosts",
      role: "operator",
      page: HostList,
      view: HostView,
    },
    {
      title: "Trust",
      icon: "trust",
      path: "/trust",
      role: "operator",
      page: TrustPage,
      view: TrustView,
    },
    {
      title: "File hosts",
      icon: "host",
      path: "/file-hosts",
      role: "operator",
      page: FileHostList,
    },
    { title: "Networks", icon: "network", path: "/networks", page: NetworkList, view: NetworkView },
    { title: "Addresses", icon: "address", path: "/addresses", page: AddressList },
    { title: "Doctor", icon: "doctor", path: "/doctor", role: "operator", page: Doctor },
  ],
  Access: [
    { title: "Projects", icon: "project", path: "/projects", page: ProjectList, view: ProjectView },
    { title: "Users", icon: "user", path: "/users", role: "operator", page: UserList },
    { title: "SSH keys", icon: "key", path: "/ssh-keys", page: SshKeyList },
    { title: "Tokens", icon: "token", path: "/tokens", page: TokenList },
  ],
  Records: [
    { title: "Usage", icon: "usage", path: "/usage", page: UsageView },
    { title: "Events", icon: "event", path: "/events", page: EventList },
    { title: "Audit log", icon: "audit", path: "/audit", role: "admin", page: AuditLog },
    { title: "Webhooks", icon: "webhook", path: "/webhooks", role: "admin", page: WebhookList },
    { title: "API reference", icon: "reference", path: "/reference", page: ApiReference },
  ],
};

export const SECTIONS = Object.values(GROUPS).flat();
