import { Link } from "wouter";
import { api } from "../../api/client";
import { useApi } from "../../api/queries";
import { Card, Loaded } from "../../ui/page";
import { TextFilter } from "../../ui/table";
import { useUrl } from "../../ui/url";
import { When } from "../../ui/values";
import { Changes } from "../files/changes";
import { type Branch, contentUrl, filePage, nameFrom, useFamily, type Version } from "./branch";
import { RollBack } from "./branch-actions";
import { Conflicts } from "./conflicts";
import { Operation } from "./history";

type Props = { branch: Branch; version: Version };

/** What one version changed, or how it differs from any other. */
export function VersionChanges({ branch }: { branch: Branch }) {
  const [{ at, path }, change] = useUrl();
  const query = useApi(["version", branch.id, at], () =>
    api.GET("/branches/{branch}/versions", {
      params: { path: { branch: branch.id }, query: { at, limit: 1 } },
    }),
  );
  return (
    <>
      <div className="row filters">
        <TextFilter name="at" label="Version or time" />
        <span className="muted">against</span>
        <OtherBranch branch={branch} />
        <TextFilter name="from_at" label="Other version" />
        {path && (
          <span>
            only in <code>{path}</code>{" "}
            <button type="button" onClick={() => change({ path: "" })}>
              Show all
            </button>
          </span>
        )}
      </div>
      <Loaded query={query}>
        {({ items: [version] }) =>
          version && (
            <>
              <Summary branch={branch} version={version} />
              {version.conflict_count > 0 && <Conflicts branch={branch} version={version} />}
              <Differences key={version.id} branch={branch} version={version} />
            </>
          )
        }
      </Loaded>
    </>
  );
}

function OtherBranch({ branch }: { branch: Branch }) {
  const [{ from_branch = "" }, change] = useUrl();
  const others = useFamily(branch).data?.filter(
    ({ id, actions }) => id !== branch.id && actions.includes("read"),
  );
  return (
    <select
      aria-label="Other branch"
      value={from_branch}
      onChange={(event) => change({ from_branch: event.target.value })}
    >
      <option value="">its own past</option>
      {others?.map((other) => (
        <option key={other.id} value={other.id}>
          {nameFrom(branch.project, other)}
        </option>
      ))}
    </select>
  );
}

function Summary({ branch, version }: Props) {
  return (
    <Card
      title={`Version ${version.number}`}
      actions={
        <>
          <Link className="button" href={filePage(branch.id, "/", version.number)}>
            Browse its files
          </Link>
          <RollBack branch={branch} to={version.number} />
        </>
      }
    >
      {version.message && <p>{version.message}</p>}
      <p className="muted">
        <Operation version={version} /> by {version.author}, <When at={version.created_at} />
      </p>
    </Card>
  );
}

function Differences({ branch, version }: Props) {
  const [{ path, from_branch, from_at: given, cursor }] = useUrl();
  const at = String(version.number);
  const from_at = given ?? (from_branch ? undefined : String(Math.max(1, version.number - 1)));
  const query = { path, at, from_branch, from_at, cursor };
  const page = useApi(["changes", branch.id, query], () =>
    api.GET("/branches/{branch}/changes", { params: { path: { branch: branch.id }, query } }),
  );
  return (
    <Loaded query={page}>
      {({ items, next_cursor }) => (
        <Changes
          changes={items}
          next={next_cursor}
          content={(side, change) =>
            side === "after"
              ? contentUrl(branch.id, change.path, at)
              : contentUrl(from_branch ?? branch.id, change.path, from_at)
          }
        />
      )}
    </Loaded>
  );
}
