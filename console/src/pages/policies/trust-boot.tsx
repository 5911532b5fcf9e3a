import { Link } from "wouter";
import { api, data } from "../../api/client";
import { Action } from "../../ui/action";
import { Input, Select } from "../../ui/fields";
import type { Entries } from "../../ui/form";
import { Loaded } from "../../ui/page";
import { Digest } from "../../ui/values";
import type { Instance } from "../instances/instance-list";
import { LEVEL, usePolicies } from "./policy-fields";

/** The list is replaced whole, so it is read just before. */
async function trust(measurement: string, form: Entries) {
  const params = { path: { policy: form.text("policy") } };
  const { boots } = await data(api.GET("/policies/{policy}", { params }));
  const others = boots.filter((boot) => boot.measurement !== measurement);
  const boot = {
    measurement,
    level: form.number("level") ?? 0,
    description: form.text("description"),
  };
  return api.PATCH("/policies/{policy}", { params, body: { boots: [...others, boot] } });
}

export function TrustBoot({ instance, measurement }: { instance: Instance; measurement: string }) {
  const policies = usePolicies(instance.project);
  return (
    // If the VM boots anew, the dialog closes: nobody has looked at that measurement.
    <Action
      key={measurement}
      label="Trust this boot"
      of={`of ${instance.name}`}
      run={(form) => trust(measurement, form)}
    >
      <p>
        Every VM that boots as this one did, to <Digest value={measurement} />, gets the level.
      </p>
      <div className="pair">
        <Loaded query={policies}>
          {(all) => (
            <Select
              name="policy"
              label="Policy"
              hint={!all.length && <Link href="/policies">Create a policy first.</Link>}
              choices={all.map(({ id, name }) => [id, name] as const)}
              required
            />
          )}
        </Loaded>
        <Input name="level" label="Level" {...LEVEL} defaultValue={1} required />
      </div>
      <Input name="description" label="Description" defaultValue={`As ${instance.name} booted`} />
    </Action>
  );
}
