import { api, type Schemas } from "../../api/client";
import { useApi } from "../../api/queries";
import { useSession } from "../../shell/session";
import { Action } from "../../ui/action";
import { Input } from "../../ui/fields";
import type { Entries } from "../../ui/form";
import { Card, Loaded } from "../../ui/page";
import { Table } from "../../ui/table";
import { Progress } from "../../ui/values";
import { measureOf } from "./quota-measures";

export function Quotas({ project }: { project: string }) {
  const { can } = useSession();
  const params = { path: { project } };
  const query = useApi(["quotas", project], () =>
    api.GET("/projects/{project}/quotas", { params }),
  );

  function save(quotas: Schemas["QuotaOut"][], form: Entries) {
    const limits = form.edited((it) =>
      Object.fromEntries(
        quotas.map(({ name }) => [name, it.number(`limits.${name}`, measureOf(name).unit) ?? null]),
      ),
    ) as Record<string, number | null>;
    return api.PATCH("/projects/{project}/quotas", { params, body: { limits } });
  }

  return (
    <Loaded query={query}>
      {({ quotas }) => (
        <Card
          title="Quotas"
          actions={
            can("operator") && (
              <Action label="Set quotas" run={(form) => save(quotas, form)}>
                <div className="pair">
                  {quotas.map(({ name, limit }) => (
                    <Input
                      key={name}
                      name={`limits.${name}`}
                      label={measureOf(name).label}
                      type="number"
                      step="any"
                      min={0}
                      placeholder="No limit"
                      defaultValue={limit === null ? "" : limit / measureOf(name).unit}
                    />
                  ))}
                </div>
              </Action>
            )
          }
        >
          <Table
            label="quotas"
            rows={quotas}
            identify={({ name }) => name}
            columns={{
              Quota: ({ name }) => measureOf(name).title,
              Used: ({ name, used }) => measureOf(name).show(used),
              Limit: ({ name, limit }) => (limit === null ? "none" : measureOf(name).show(limit)),
              Share: ({ name, used, limit }) =>
                !!limit && <Progress label={measureOf(name).title} done={used} total={limit} />,
            }}
          />
        </Card>
      )}
    </Loaded>
  );
}
