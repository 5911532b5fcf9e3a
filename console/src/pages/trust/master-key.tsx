import { api, data } from "../../api/client";
import { useApi } from "../../api/queries";
import { Action } from "../../ui/action";
import { count, words } from "../../ui/format";
import { Card, Empty, Loaded, Notice } from "../../ui/page";
import { Table } from "../../ui/table";
import { Facts, State } from "../../ui/values";

/** One request rewraps only so many. */
async function rewrapAll(): Promise<void> {
  for (let before = Infinity; ;) {
    const { stale_keys: left } = await data(api.POST("/master-key/rewrap"));
    if (left === 0) return;
    if (left >= before) throw new Error(`${count(left, "key")} could not be rewrapped.`);
    before = left;
  }
}

export function MasterKey() {
  return (
    <Loaded query={useApi(["master key"], () => api.GET("/master-key"))}>
      {({ source, name, keys, stale_keys: stale, unreadable }) =>
        source === null ? (
          <Empty>No disk can be encrypted until FALSEWORK_MASTER_KEY, or Vault, is set.</Empty>
        ) : (
          <Card
            title="Master key"
            actions={
              <>
                {source === "vault" && (
                  <Action
                    label="Rotate"
                    of="the master key"
                    run={() => api.POST("/master-key/rotate")}
                  >
                    <p>Vault makes a new version of its key. Rewrap afterwards.</p>
                  </Action>
                )}
                {stale > 0 && (
                  <Action primary label="Rewrap" of="the volume keys" run={rewrapAll}>
                    <p>All move under the present master key. No disk or node is touched.</p>
                  </Action>
                )}
              </>
            }
          >
            <Notice tone="warn">
              {stale > 0 &&
                `An earlier master key is still needed for ${count(stale, "volume key")}.`}
            </Notice>
            {Object.entries(unreadable).map(([master, cause]) => (
              <Notice key={master}>{`${master} does not open its volume keys. ${cause}`}</Notice>
            ))}
            <Facts facts={{ Source: words(source), Name: <code>{name}</code> }} />
            {source === "file" && (
              <small>
                To rotate it, put a new secret in FALSEWORK_MASTER_KEY and the old one in
                FALSEWORK_OLD_MASTER_KEYS, restart, and rewrap here.
              </small>
            )}
            <Table
              label="master keys"
              rows={Object.entries(keys)}
              identify={([master]) => master}
              empty="There is no volume key yet."
              columns={{
                "Master key": ([master]) => <code>{master}</code>,
                Age: ([master]) =>
                  master === name ? (
                    <State value="present" tone="good" />
                  ) : (
                    <State value="earlier" tone="warn" />
                  ),
                "Volume keys": ([, number]) => number,
              }}
            />
          </Card>
        )
      }
    </Loaded>
  );
}
