import { Link } from "wouter";
import { api, type Schemas } from "../../api/client";
import { useApi, whole } from "../../api/queries";
import { Input } from "../../ui/fields";
import type { Entries } from "../../ui/form";
import { Rows, rowsOf } from "../../ui/rows";

export type Policy = Schemas["PolicyOut"];

export function usePolicies(project: string) {
  return useApi(["policies", project], () =>
    whole((query) => api.GET("/policies", { params: { query: { ...query, project } } })),
  );
}

/** By its id, since another project may have one of the same name. */
export function PolicyLink({ name, project }: { name: string; project: string }) {
  const policy = usePolicies(project).data?.find((one) => one.name === name);
  return policy ? <Link href={`/policies/${policy.id}`}>{name}</Link> : name;
}

export const LEVEL = { type: "number", min: 0, max: 9 } as const;

export function BootFields({ boots }: Pick<Policy, "boots">) {
  return (
    <Rows name="boots" noun="boot" initial={boots} blank={{ measurement: "", level: 1 }}>
      {({ measurement, level, description }, prefix) => (
        <>
          <Input
            name={`${prefix}.measurement`}
            label="Measurement"
            defaultValue={measurement}
            required
          />
          <div className="pair">
            <Input
              name={`${prefix}.level`}
              label="Level"
              {...LEVEL}
              defaultValue={level}
              required
            />
            <Input name={`${prefix}.description`} label="Description" defaultValue={description} />
          </div>
        </>
      )}
    </Rows>
  );
}

export function bootsOf(form: Entries): Pick<Policy, "boots"> {
  return {
    boots: rowsOf(form, "boots", (prefix) => ({
      measurement: form.text(`${prefix}.measurement`).toLowerCase(),
      level: form.number(`${prefix}.level`) ?? 0,
      description: form.text(`${prefix}.description`),
    })),
  };
}

export function LabelFields({ labels }: Pick<Policy, "labels">) {
  return (
    <Rows name="labels" noun="label" initial={labels} blank={{ label: "", read: 1, write: null }}>
      {(rule, prefix) => (
        <div className="pair tight">
          <Input name={`${prefix}.label`} label="Label" defaultValue={rule.label} required />
          {(["read", "write"] as const).map((access) => (
            <Input
              key={access}
              name={`${prefix}.${access}`}
              label={`Level to ${access}`}
              {...LEVEL}
              placeholder="Nobody"
              defaultValue={rule[access] ?? ""}
            />
          ))}
        </div>
      )}
    </Rows>
  );
}

export function labelsOf(form: Entries): Pick<Policy, "labels"> {
  return {
    labels: rowsOf(form, "labels", (prefix) => ({
      label: form.text(`${prefix}.label`),
      read: form.number(`${prefix}.read`) ?? null,
      write: form.number(`${prefix}.write`) ?? null,
    })),
  };
}
