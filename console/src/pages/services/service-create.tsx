import { useState } from "react";
import { useLocation } from "wouter";
import { api, data } from "../../api/client";
import { serviceKindValues } from "../../api/schema";
import { useSession } from "../../shell/session";
import { Action } from "../../ui/action";
import { Input, More, Select } from "../../ui/fields";
import type { Entries } from "../../ui/form";
import { MIB } from "../../ui/format";
import { oneOf } from "../../ui/url";
import { useNames } from "../instances/instance-fields";
import { type Service, serviceBody, ServiceFields } from "./service-fields";

function wishOf(form: Entries) {
  return {
    ...serviceBody(form),
    kind: form.choice("kind", serviceKindValues),
    cpu_count: form.number("cpu_count"),
    memory_bytes: form.number("memory_bytes", MIB),
    zone: form.optional("zone"),
    beside: form.optional("beside"),
    host: form.optional("host"),
  };
}

export function ServiceCreate() {
  const { home: project } = useSession();
  const [, navigate] = useLocation();
  return (
    <Action
      primary
      label="Create a service"
      run={(form) =>
        data(api.POST("/services", { params: { query: { project } }, body: wishOf(form) }))
      }
      after={({ id }) => navigate(`/services/${id}`)}
    >
      <Fields project={project} />
    </Action>
  );
}

function Fields({ project }: { project: string }) {
  const { can } = useSession();
  const [kind, setKind] = useState<Service["kind"]>("file");
  const policies = useNames("/policies", project).data ?? [];
  const others = useNames("/services", project).data ?? [];
  return (
    <>
      <div className="pair">
        <Input name="name" label="Name" required />
        <Select
          name="kind"
          label="Kind"
          choices={serviceKindValues}
          onChange={({ target }) => setKind(oneOf(serviceKindValues, target.value) ?? kind)}
        />
      </div>
      <ServiceFields kind={kind} policies={policies} />
      <More title="Size and placement">
        <div className="pair">
          <Input name="cpu_count" label="CPUs" type="number" placeholder="1" />
          <Input name="memory_bytes" label="Memory, MiB" type="number" placeholder="512" />
          <Select
            name="beside"
            label="Beside"
            hint="A VM can use two services only if they share a host."
            choices={[["", "No other service"], ...others]}
          />
          <Input name="zone" label="Zone" />
          {can("operator") && <Input name="host" label="This very host" />}
        </div>
      </More>
    </>
  );
}
