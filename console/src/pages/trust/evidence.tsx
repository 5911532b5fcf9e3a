import { api, type Schemas } from "../../api/client";
import { useApi } from "../../api/queries";
import { Action } from "../../ui/action";
import { Input } from "../../ui/fields";
import { Card, Loaded, Notice } from "../../ui/page";
import { byPlace, Table } from "../../ui/table";
import { Facts, State, When } from "../../ui/values";
import { Approve } from "./approvals";
import { differs } from "./measurements";

const digest = (text: string | null) => text && <code className="digest">{text}</code>;

export function Evidence({ id }: { id: string }) {
  const query = useApi(["trust", id], () =>
    api.GET("/nodes/{node}/trust", { params: { path: { node: id } } }),
  );
  return (
    <Loaded query={query}>
      {(trust) => (
        <>
          <Notice>{trust.reason}</Notice>
          <Card title="TPM" actions={<TpmActions id={id} trust={trust} />}>
            <Facts
              facts={{
                Trust: <State value={trust.trust} />,
                "Time of evidence": <When at={trust.attested_at} />,
                "Enrolled key": digest(trust.endorsement_key),
                "Key last shown": digest(trust.presented_key),
                "Clears memory on reset":
                  trust.clears_memory !== null && (trust.clears_memory ? "yes" : "no"),
              }}
            />
          </Card>
          <Card
            title="What it booted"
            actions={
              trust.unapproved.length > 0 && (
                <Approve node={trust.node} measurements={trust.unapproved} />
              )
            }
          >
            <small>
              The quote vouches for the digests. The descriptions are the node's own word.
            </small>
            <Table
              label="measurements"
              rows={trust.events}
              identify={byPlace}
              empty="There is no evidence. A node gives it whenever it boots the VMM."
              columns={{
                PCR: (event) => event.pcr,
                Verdict:
                  trust.events.some((event) => differs(event, trust)) &&
                  ((event) => differs(event, trust) && <State value="not approved" tone="bad" />),
                Digest: (event) => digest(event.digest),
                Description: (event) => event.description,
              }}
            />
          </Card>
        </>
      )}
    </Loaded>
  );
}

function TpmActions({ id, trust }: { id: string; trust: Schemas["NodeTrustOut"] }) {
  const params = { path: { node: id } };
  const { node, endorsement_key: enrolled, presented_key: shown } = trust;
  return (
    <>
      {(!enrolled || enrolled !== shown) && (
        <Action
          key={shown}
          label="Enrol TPM"
          of={`of ${node}`}
          run={(form) =>
            api.PUT("/nodes/{node}/trust", {
              params,
              body: { endorsement_key: form.text("endorsement_key").toLowerCase() },
            })
          }
        >
          <p>Whoever holds this TPM can earn the node's disk key. Check that it is the server's.</p>
          <Input
            name="endorsement_key"
            label="SHA-256 of its endorsement key"
            hint={shown && "At first, the one that the node last showed."}
            defaultValue={shown ?? ""}
            required
          />
        </Action>
      )}
      {(enrolled || shown || trust.trust !== "unknown") && (
        <Action
          danger
          label="Forget TPM"
          of={`of ${node}`}
          run={() => api.DELETE("/nodes/{node}/trust", { params })}
        >
          <p>
            Its TPM, its evidence and what was approved for it alone are forgotten, as if the node
            had never been seen.
          </p>
        </Action>
      )}
    </>
  );
}
