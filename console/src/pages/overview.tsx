import { Link } from "wouter";
import { api } from "../api/client";
import { useApi } from "../api/queries";
import { useSession } from "../shell/session";
import { Chart } from "../ui/chart";
import { duration } from "../ui/format";
import { Card, Empty, Loaded, Page } from "../ui/page";
import { Table } from "../ui/table";
import { Numbers, State, toneOf } from "../ui/values";
import { Fill } from "./instances/instance-list";

const SHOWN = 8;
const MOVING = [
  { state: "scheduling" },
  { state: "deploying" },
  { state: "reinstalling" },
  { state: "running", phase: "streaming" },
  { state: "running", phase: "devirtualizing" },
  { state: "running", phase: "encrypting" },
  { state: "running", phase: "decrypting" },
] as const;

export function Overview() {
  const { project, can } = useSession();
  const options = { params: { query: { project } } };
  const counts = useApi(["statistics", project], () => api.GET("/instance-statistics", options));
  const capacity = useApi(["capacity", project], () => api.GET("/capacity", options));
  return (
    <Page
      title="Overview"
      actions={
        can("member") && (
          <Link className="button primary" href="/instances/new">
            Create an instance
          </Link>
        )
      }
    >
      <Loaded query={counts}>
        {({ total, attention, phases, days }) => (
          <>
            <Numbers
              numbers={{
                "Free nodes": capacity.data?.free_nodes,
                Instances: <Link href="/instances">{total}</Link>,
                Streaming: <Link href="/instances?phase=streaming">{phases.streaming}</Link>,
                "On bare metal": (
                  <Link href="/instances?phase=bare-metal">{phases["bare-metal"]}</Link>
                ),
                Encrypted: <Link href="/instances?phase=encrypted">{phases.encrypted}</Link>,
                VMs: <Link href="/instances?kind=vm">{phases.virtual}</Link>,
                "Instances in trouble": <Link href="/instances?attention=yes">{attention}</Link>,
              }}
            />
            {can("operator") && <Fleet />}
            <div className="columns">
              <Deploying />
              <Attention />
            </div>
            <Card title="Time to ready">
              <div className="columns charts">
                {(["running", "bare_metal"] as const).map((goal) => (
                  <Chart
                    shape="bars"
                    key={goal}
                    title={goal === "running" ? "Until the OS starts" : "Until bare metal"}
                    empty="No instance got this far in the last 14 days."
                    format={duration}
                    points={days.map((day, x) => ({
                      x,
                      y: day[goal]?.median_seconds ?? 0,
                      label: day.date,
                    }))}
                  />
                ))}
              </div>
              <small>Each day's median, counted from the request.</small>
            </Card>
          </>
        )}
      </Loaded>
    </Page>
  );
}

function Fleet() {
  const counts = useApi(["node statistics"], () => api.GET("/node-statistics"));
  return (
    <Card title="Nodes">
      <Loaded query={counts}>
        {({ total, states, maintenance }) =>
          total ? (
            <>
              <div className="shares">
                {states.map(({ state, count }) => (
                  <span key={state} className={toneOf(state)} style={{ flexGrow: count }} />
                ))}
              </div>
              <ul className="legend">
                {states.map(({ state, count }) => (
                  <li key={state} className={toneOf(state)}>
                    <Link href={`/nodes?state=${state}`}>
                      {count} {state.replace("-", " ")}
                    </Link>
                  </li>
                ))}
              </ul>
              {maintenance > 0 && (
                <Link href="/nodes?maintenance=yes">{maintenance} in maintenance</Link>
              )}
            </>
          ) : (
            <Empty>
              No node is enrolled. <Link href="/nodes/new">Enrol your servers from a file.</Link>
            </Empty>
          )
        }
      </Loaded>
    </Card>
  );
}

function Deploying() {
  const { project } = useSession();
  const moving = useApi(
    ["deploying", project],
    async () => {
      const pages = await Promise.all(
        MOVING.map((stage) =>
          api.GET("/instances", {
            params: { query: { project, ...stage, sort: "-created_at", limit: SHOWN } },
          }),
        ),
      );
      const rows = pages.flatMap((page) => page.data?.items ?? []);
      // An instance may move on between two of the requests, and be in both.
      return { data: [...new Map(rows.map((row) => [row.id, row])).values()] };
    },
    (rows) => rows.length > 0 && 3,
  );
  return (
    <Card
      title="Deploying now"
      actions={
        (moving.data?.length ?? 0) >= SHOWN && (
          <Link href="/instances?sort=-created_at">See all</Link>
        )
      }
    >
      <Loaded query={moving}>
        {(rows) => (
          <Table
            label="deployments"
            rows={rows.slice(0, SHOWN)}
            empty="Nothing is being deployed."
            columns={{
              Instance: (row) => <Link href={`/instances/${row.id}`}>{row.name}</Link>,
              Phase: (row) => <State value={row.phase} />,
              Disk: (row) => <Fill instance={row} />,
            }}
          />
        )}
      </Loaded>
    </Card>
  );
}

function Attention() {
  const { project, can } = useSession();
  const troubles = useApi(["attention", project], async () => {
    const query = { project, limit: SHOWN };
    const troubled = { params: { query: { ...query, attention: true } } };
    const [instances, nodes, rollouts] = await Promise.all([
      api.GET("/instances", troubled),
      can("operator") ? api.GET("/nodes", troubled) : undefined,
      api.GET("/rollouts", { params: { query: { ...query, state: "paused" } } }),
    ]);
    const rows = [
      instances.data?.items.map((one) => ({
        ...one,
        kind: "instance",
        why: (one.error ?? one.warning)?.message,
      })),
      nodes?.data?.items.map((one) => ({ ...one, kind: "node", why: one.error || one.bmc_error })),
      rollouts.data?.items.map((one) => ({ ...one, kind: "rollout", why: one.message })),
    ];
    return { data: rows.flat().filter((row) => row !== undefined) };
  });
  return (
    <Card
      title="Needs attention"
      actions={
        (troubles.data?.length ?? 0) >= SHOWN && (
          <>
            <Link href="/instances?attention=yes">All such instances</Link>
            {can("operator") && <Link href="/nodes?attention=yes">All such nodes</Link>}
          </>
        )
      }
    >
      <Loaded query={troubles}>
        {(rows) => (
          <Table
            label="troubles"
            rows={rows}
            empty="Nothing needs attention."
            columns={{
              What: (row) => <Link href={`/${row.kind}s/${row.id}`}>{row.name}</Link>,
              Kind: (row) => row.kind,
              Message: (row) => row.why,
            }}
          />
        )}
      </Loaded>
    </Card>
  );
}
