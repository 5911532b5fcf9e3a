import { api, type Schemas } from "../../api/client";
import { useApi, whole } from "../../api/queries";
import { useSession } from "../../shell/session";
import { Action } from "../../ui/action";
import { Input, RateInput } from "../../ui/fields";
import type { Entries } from "../../ui/form";
import { MIB, rate } from "../../ui/format";
import { Card, Loaded } from "../../ui/page";
import { oneOf, useUrl } from "../../ui/url";
import { Numbers } from "../../ui/values";
import type { Instance } from "../instances/instance-list";
import { QosChart } from "./qos-chart";

const MINUTES = ["10", "60"] as const;
const SAMPLE_SECONDS = 5;

export function Qos({ instance }: { instance: Instance }) {
  const [url, change] = useUrl();
  const minutes = oneOf(MINUTES, url.minutes) ?? MINUTES[0];
  const interfaces = useApi(["interfaces", instance.id], () =>
    whole((query) =>
      api.GET("/instances/{instance}/interfaces", {
        params: { path: { instance: instance.id }, query },
      }),
    ),
  );
  return (
    <>
      <div className="card-head filters">
        <small>A breach is a time in which it had work, and got less than its guarantee.</small>
        <select
          aria-label="Period"
          value={minutes}
          onChange={(event) => change({ minutes: event.target.value })}
        >
          {MINUTES.map((choice) => (
            <option key={choice} value={choice}>
              The last {choice} minutes
            </option>
          ))}
        </select>
      </div>
      <Loaded query={interfaces}>
        {(all) =>
          all.map((one) => (
            <Interface key={one.id} terms={one} project={instance.project} minutes={+minutes} />
          ))
        }
      </Loaded>
    </>
  );
}

function termsOf(form: Entries) {
  return {
    guarantee_bytes_per_second: form.number("guarantee_bytes_per_second", MIB) ?? 0,
    limit_bytes_per_second: form.number("limit_bytes_per_second", MIB) ?? null,
    weight: form.number("weight"),
  };
}

function Interface(props: { terms: Schemas["InterfaceOut"]; project: string; minutes: number }) {
  const { terms, project, minutes } = props;
  const { name, guarantee_bytes_per_second: guarantee, limit_bytes_per_second: limit } = terms;
  const { can } = useSession();
  const path = { instance: terms.instance_id, interface: terms.id };
  const samples = useApi(
    ["samples", terms.id, minutes],
    () => {
      const since = new Date(Date.now() - 60_000 * minutes).toISOString();
      return whole((query) =>
        api.GET("/instances/{instance}/interfaces/{interface}/samples", {
          params: { path, query: { ...query, since } },
        }),
      );
    },
    () => SAMPLE_SECONDS,
  );
  return (
    <Card
      title={terms.network ? `${name}, on ${terms.network}` : name}
      actions={
        can("admin", project) && (
          <Action
            label="Set QoS"
            of={`of ${name}`}
            run={(form) =>
              api.PATCH("/instances/{instance}/interfaces/{interface}", {
                params: { path },
                body: form.edited(termsOf),
              })
            }
          >
            <p>It applies under the running guest. What it leaves unused is lent to others.</p>
            <div className="pair">
              <RateInput
                name="guarantee_bytes_per_second"
                label="Guarantee"
                placeholder="None"
                bytes={guarantee}
              />
              <RateInput name="limit_bytes_per_second" label="Limit" bytes={limit} />
            </div>
            <Input
              name="weight"
              label="Weight"
              hint="Its part of what is owed to nobody: 1 to 1000."
              type="number"
              defaultValue={terms.weight}
              required
            />
          </Action>
        )
      }
    >
      <Numbers
        numbers={{
          Guarantee: guarantee ? rate(guarantee) : "None",
          Limit: limit ? rate(limit) : "None",
          Weight: terms.weight,
        }}
      />
      <Loaded query={samples}>{(all) => <QosChart name={name} samples={all} />}</Loaded>
    </Card>
  );
}
