import { api, type Schemas } from "../../api/client";
import { useApi, whole } from "../../api/queries";
import { Input, Select } from "../../ui/fields";
import type { Entries } from "../../ui/form";
import { Rows, rowsOf } from "../../ui/rows";
import type { Service } from "../services/service-fields";

export type Vm = Schemas["VmOut"];

interface Choices {
  views: Schemas["ViewOut"][];
  services: Service[];
}

const BLANK: Schemas["VmViewIn"] = { view: "" };

/** Asked for before a dialog opens, so that its form is whole from the start. */
export function useEquipment(project: string) {
  return useApi<Choices>(["equipment", project], async () => {
    const [{ data: views = [] }, { data: services = [] }] = await Promise.all([
      whole((query) => api.GET("/views", { params: { query: { ...query, project } } })),
      whole((query) => api.GET("/services", { params: { query: { ...query, project } } })),
    ]);
    return { data: { views, services } };
  });
}

/** A VM that exists can have only the services of its own host. */
export function EquipmentFields({ choices, vm }: { choices: Choices; vm?: Vm }) {
  const services = (kind: Service["kind"]) =>
    choices.services
      .filter((service) => service.kind === kind && (!vm || service.host === vm.host))
      .map(({ name }) => name);
  return (
    <>
      <Rows name="views" noun="view" initial={vm?.views ?? []} blank={BLANK}>
        {({ view, tag, service }, prefix) => (
          <div className="pair">
            <Select
              name={`${prefix}.view`}
              label="View"
              choices={[["", "Choose…"], ...choices.views.map(({ name }) => name)]}
              defaultValue={view}
              required
            />
            <Select
              name={`${prefix}.service`}
              label="Served by"
              choices={[["", "Its host, by virtio-fs"], ...services("file")]}
              defaultValue={service ?? ""}
            />
            <Input
              name={`${prefix}.tag`}
              label="Tag that the guest mounts"
              placeholder="The view's name"
              defaultValue={tag ?? ""}
            />
          </div>
        )}
      </Rows>
      <Select
        name="network_service"
        label="Network service"
        choices={[["", "None: it has its own card"], ...services("network")]}
        defaultValue={vm?.network_service ?? ""}
      />
    </>
  );
}

export function equipmentOf(form: Entries) {
  return {
    views: rowsOf(form, "views", (prefix) => ({
      view: form.text(`${prefix}.view`),
      tag: form.optional(`${prefix}.tag`),
      service: form.optional(`${prefix}.service`),
    })),
    network_service: form.optional("network_service") ?? null,
  };
}
