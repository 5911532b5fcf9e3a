import { Link, useLocation } from "wouter";
import { api, type Schemas } from "../../api/client";
import { useApi, whole } from "../../api/queries";
import { rolloutStateValues } from "../../api/schema";
import { useSession } from "../../shell/session";
import { Action } from "../../ui/action";
import { Check } from "../../ui/fields";
import { count } from "../../ui/format";
import { Loaded, Notice, Page, Tabs } from "../../ui/page";
import { ChoiceFilter, PagedTable, TextFilter, usePage } from "../../ui/table";
import { Timeline } from "../../ui/timeline";
import { oneOf, useUrl } from "../../ui/url";
import { Numbers, Progress, State, When } from "../../ui/values";
import { imageOf } from "../images/image-choice";
import { ACTIONS } from "./rollout-actions";
import { Waves } from "./waves";

type Props = { rollout: Schemas["RolloutOut"] };

export function RolloutList() {
  const { can } = useSession();
  const state = oneOf(rolloutStateValues, useUrl()[0].state);
  const page = usePage("rollouts", (query) =>
    api.GET("/rollouts", { params: { query: { ...query, state } } }),
  );
  return (
    <Page
      title="Rollouts"
      actions={
        can("member") && (
          <Link className="button primary" href="/rollouts/new">
            Start a rollout
          </Link>
        )
      }
    >
      <div className="row filters">
        <TextFilter />
        <ChoiceFilter name="state" label="State" choices={rolloutStateValues} />
      </div>
      <PagedTable
        label="rollouts"
        page={page}
        empty="There is no rollout. A member can start one to reinstall or encrypt many instances in waves."
        columns={{
          Name: (row) => <Link href={`/rollouts/${row.id}`}>{row.name}</Link>,
          State: (row) => <State value={row.state} />,
          Action: (row) => ACTIONS[row.action].label,
          Image: imageOf,
          Wave: (row) => `${row.wave} of ${row.waves}`,
          Healthy: ({ counts }) => {
            const total = Object.values(counts).reduce((sum, one) => sum + one) - counts.skipped;
            return <Progress label="Healthy" done={counts.healthy} total={total} />;
          },
          Began: (row) => <When at={row.created_at} />,
          Note: (row) => row.message,
        }}
      />
    </Page>
  );
}

export function RolloutView({ id }: { id: string }) {
  const { can } = useSession();
  const path = { rollout: id };
  const query = useApi(["rollout", id], () => api.GET("/rollouts/{rollout}", { params: { path } }));
  const targets = useApi(
    ["targets", id],
    () => whole((query) => api.GET("/rollouts/{rollout}/targets", { params: { path, query } })),
    // What a gate waits for changes without an event. A long list is read less often.
    (all) => all.some(({ state }) => state === "checking") && 3 + all.length / 100,
  );
  return (
    <Loaded query={query}>
      {(rollout) => (
        <Page
          title={rollout.name}
          under="Rollouts"
          badges={<State value={rollout.state} />}
          actions={can("member", rollout.project) && <Actions rollout={rollout} />}
        >
          <Notice tone={rollout.state === "paused" ? "warn" : "good"}>{rollout.message}</Notice>
          <Numbers
            numbers={{
              Action: ACTIONS[rollout.action].label,
              ...(rollout.image && { Image: imageOf(rollout) }),
              Wave: `${rollout.wave} of ${rollout.waves}`,
              Healthy: rollout.counts.healthy,
              "Under way":
                rollout.counts.reinstalling + rollout.counts.restarting + rollout.counts.checking,
              ...(rollout.action !== "reinstall" && { Converting: rollout.counts.converting }),
              Waiting: rollout.counts.waiting,
              "Failed, of budget": `${rollout.counts.failed} of ${rollout.failure_budget}`,
            }}
          />
          <Tabs
            tabs={{
              Waves: (
                <Loaded query={targets}>
                  {(all) => (
                    <Waves targets={all} hasCanary={rollout.has_canary} present={rollout.wave} />
                  )}
                </Loaded>
              ),
              Timeline: <Timeline id={rollout.id} />,
            }}
          />
        </Page>
      )}
    </Loaded>
  );
}

function Actions({ rollout: { id, name, action, actions, counts } }: Props) {
  const [, navigate] = useLocation();
  const params = { path: { rollout: id } };
  return (
    <>
      {actions.includes("pause") && (
        <Action
          label="Pause"
          of={name}
          run={() => api.POST("/rollouts/{rollout}/pause", { params })}
        >
          <p>No more instances are begun. Those under way go on.</p>
        </Action>
      )}
      {actions.includes("resume") && (
        <Action
          danger={action === "reinstall"}
          label="Resume"
          of={name}
          run={(form) =>
            api.POST("/rollouts/{rollout}/resume", { params, body: { retry: form.flag("retry") } })
          }
        >
          <p>{ACTIONS[action].cost(count(counts.waiting, "waiting instance"))}</p>
          {counts.failed > 0 && (
            <Check
              name="retry"
              label={`Try ${count(counts.failed, "failed instance")} again`}
              hint="Otherwise they stay failed, and the rollout goes on."
            />
          )}
        </Action>
      )}
      {actions.includes("cancel") && (
        <Action
          danger
          label="Cancel"
          of={name}
          run={() => api.POST("/rollouts/{rollout}/cancel", { params })}
        >
          <p>The waves to come are dropped. What was done stays so.</p>
        </Action>
      )}
      {actions.includes("delete") && (
        <Action
          danger
          label="Delete"
          of={name}
          run={() => api.DELETE("/rollouts/{rollout}", { params })}
          after={() => navigate("/rollouts")}
        >
          <p>Its record is lost. No instance is touched.</p>
        </Action>
      )}
    </>
  );
}
