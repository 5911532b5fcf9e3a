import { Link } from "wouter";
import { useSession } from "../../shell/session";
import { size } from "../../ui/format";
import { Card } from "../../ui/page";
import { Table } from "../../ui/table";
import { address } from "../../ui/url";
import { Copyable, Facts, Numbers } from "../../ui/values";
import { HostLink } from "../hosts/host-link";
import { TrustBoot } from "../policies/trust-boot";
import { Equip, Move, Resize, type VmProps } from "./vm-actions";

export function Machine(props: VmProps) {
  const { can } = useSession();
  const { instance, vm } = props;
  const { actions, project } = instance;
  const service = (name: string) => (
    <Link href={address("/services", { search: name })}>{name}</Link>
  );
  return (
    <Card
      title="Machine"
      actions={
        <>
          {instance.state === "running" && can("member", project) && (
            <small>Stop it to resize it, equip it or roll it back.</small>
          )}
          {vm.measurement && can("admin", project) && (
            <TrustBoot instance={instance} measurement={vm.measurement} />
          )}
          {actions.includes("resize") && <Resize {...props} />}
          {actions.includes("equip") && <Equip {...props} />}
          {actions.includes("move") && can("operator") && <Move {...props} />}
        </>
      }
    >
      <Numbers
        numbers={{
          CPUs: vm.cpu_count,
          Memory: size(vm.memory_bytes),
          Disk: size(vm.disk_bytes),
          "Only on its host": size(vm.unsaved_bytes),
        }}
      />
      <Facts
        facts={{
          Host: <HostLink name={vm.host} />,
          "Its disk's host": <HostLink name={vm.disk_host} />,
          "Network service": vm.network_service && service(vm.network_service),
          Measurement: vm.measurement && <Copyable text={vm.measurement} />,
        }}
      />
      {vm.views.length > 0 && (
        <Table
          label="views"
          rows={vm.views}
          identify={({ tag }) => tag}
          columns={{
            View: ({ view, mount_id }) => <Link href={`/mounts/${mount_id}`}>{view}</Link>,
            Tag: ({ tag }) => <code>{tag}</code>,
            "Served by": (view) =>
              view.service ? service(view.service) : "its host, by virtio-fs",
          }}
        />
      )}
    </Card>
  );
}
