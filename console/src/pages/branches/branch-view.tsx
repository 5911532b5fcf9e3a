import { api } from "../../api/client";
import { useApi } from "../../api/queries";
import { useSession } from "../../shell/session";
import { size } from "../../ui/format";
import { Card, Loaded, Page, Tabs } from "../../ui/page";
import { Timeline } from "../../ui/timeline";
import { Facts, State, When } from "../../ui/values";
import { BranchAcl } from "./acls";
import { type Branch, hasPast } from "./branch";
import { BranchActions, Retention } from "./branch-actions";
import { retentionOf } from "./branch-fields";
import { sourceOf } from "./branch-list";
import { Files } from "./files";
import { Graph } from "./graph";
import { History } from "./history";
import { VersionChanges } from "./version-changes";

export function BranchView({ id }: { id: string }) {
  const { can } = useSession();
  const query = useApi(["branch", id], () =>
    api.GET("/branches/{branch}", { params: { path: { branch: id } } }),
  );
  return (
    <Loaded query={query}>
      {(branch) => {
        const readable = branch.actions.includes("read");
        const versioned = branch.kind !== "unversioned";
        return (
          <Page
            title={branch.name}
            under="Branches"
            badges={<State value={branch.kind} />}
            actions={<BranchActions branch={branch} />}
          >
            <Tabs
              tabs={{
                Files: readable && <Files branch={branch} />,
                History: readable && versioned && <History branch={branch} />,
                Changes: hasPast(branch) && <VersionChanges branch={branch} />,
                Graph: versioned && <Graph branch={branch} />,
                Details: <Details branch={branch} />,
                Timeline: can("viewer", branch.project) && <Timeline id={branch.id} />,
              }}
            />
          </Page>
        );
      }}
    </Loaded>
  );
}

function Details({ branch }: { branch: Branch }) {
  const { can } = useSession();
  const versioned = branch.kind !== "unversioned";
  return (
    <div className="columns">
      <Card
        title="Details"
        actions={versioned && branch.actions.includes("update") && <Retention branch={branch} />}
      >
        <Facts
          facts={{
            Description: branch.description,
            Project: branch.project,
            Maker: branch.owner,
            Created: <When at={branch.created_at} />,
            "Made from": sourceOf(branch),
            Version: branch.version,
            Files: `${branch.files.toLocaleString("en")}, of ${size(branch.size_bytes)}`,
            Retention: versioned ? retentionOf(branch) : "Keeps only the newest version.",
            "Your rights": <code>{branch.rights}</code>,
          }}
        />
      </Card>
      {can("viewer", branch.project) && <BranchAcl branch={branch} />}
    </div>
  );
}
