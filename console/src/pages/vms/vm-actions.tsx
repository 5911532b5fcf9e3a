import { api } from "../../api/client";
import { Action } from "../../ui/action";
import { Select } from "../../ui/fields";
import { Loaded } from "../../ui/page";
import { FORCE, useNames } from "../instances/instance-fields";
import type { Instance } from "../instances/instance-list";
import { EquipmentFields, equipmentOf, useEquipment, type Vm } from "./equipment";

export interface VmProps {
  instance: Instance;
  vm: Vm;
}

export function Resize({ instance }: VmProps) {
  const flavors = useNames("/flavors", instance.project);
  return (
    <Action
      label="Resize"
      of={instance.name}
      run={(form) =>
        api.POST("/instances/{instance}/resize", {
          params: { path: { instance: instance.id } },
          body: { flavor: form.text("flavor") },
        })
      }
    >
      <p>Its disk grows to the flavor's, and never shrinks.</p>
      <Loaded query={flavors}>
        {(names) => (
          <Select
            name="flavor"
            label="Flavor"
            choices={[["", "Choose…"], ...names]}
            defaultValue={instance.flavor ?? ""}
            required
          />
        )}
      </Loaded>
    </Action>
  );
}

export function Move({ instance, vm }: VmProps) {
  const hosts = useNames("/hosts");
  return (
    <Action
      label="Move"
      of={instance.name}
      run={(form) =>
        api.POST("/instances/{instance}/move", {
          params: { path: { instance: instance.id } },
          body: {
            host: form.optional("host"),
            disk_host: form.optional("disk_host"),
            force: form.flag("force"),
          },
        })
      }
    >
      <p>A running VM is shut down and started on its new host. Its disk alone moves under it.</p>
      <Loaded query={hosts}>
        {(names) => {
          const marked = (present: string) =>
            names.map((name) => [name, name === present ? `${name}, as now` : name] as const);
          return (
            <div className="pair">
              <Select
                name="host"
                label="Host"
                hint="Left open, it stays if its disk's host is chosen."
                choices={[["", "Any other"], ...marked(vm.host)]}
              />
              <Select
                name="disk_host"
                label="Its disk's host"
                choices={[["", "The same"], ...marked(vm.disk_host)]}
              />
            </div>
          );
        }}
      </Loaded>
      {FORCE}
    </Action>
  );
}

export function Equip({ instance, vm }: VmProps) {
  const choices = useEquipment(instance.project).data;
  return (
    choices && (
      <Action
        label="Equip"
        of={instance.name}
        run={(form) =>
          api.POST("/instances/{instance}/equip", {
            params: { path: { instance: instance.id } },
            body: form.edited(equipmentOf),
          })
        }
      >
        <p>A view that you change or remove loses its non-persistent and volatile files.</p>
        <EquipmentFields choices={choices} vm={vm} />
      </Action>
    )
  );
}
