import { Link } from "wouter";
import { api } from "../../api/client";
import { count, size } from "../../ui/format";
import { Card, Loaded } from "../../ui/page";
import { Pager, Table, usePage } from "../../ui/table";
import { State, When } from "../../ui/values";
import { type Branch, filePage, hasPast, type Version, versionPage } from "./branch";
import { RollBack } from "./branch-actions";

export function Operation({ version: { operation, conflict_count } }: { version: Version }) {
  return (
    <>
      <State value={operation} />{" "}
      {conflict_count > 0 && <State value={count(conflict_count, "conflict")} tone="warn" />}
    </>
  );
}

export function History({ branch }: { branch: Branch }) {
  const page = usePage(`versions of ${branch.id}`, ({ cursor, limit }) =>
    api.GET("/branches/{branch}/versions", {
      params: { path: { branch: branch.id }, query: { cursor, limit } },
    }),
  );
  return (
    <Loaded query={page}>
      {({ items, next_cursor }) => (
        <>
          <Table
            label="versions"
            rows={items}
            columns={{
              Version: ({ number, branch_id }) => (
                <>
                  {hasPast(branch) ? (
                    <Link href={versionPage(branch.id, number)}>Version {number}</Link>
                  ) : (
                    `Version ${number}`
                  )}
                  {branch_id !== branch.id && <span className="muted"> inherited</span>}
                </>
              ),
              Time: (version) => <When at={version.created_at} />,
              Operation: (version) => <Operation version={version} />,
              By: (version) => version.author,
              Message: (version) => version.message,
              Files: ({ number, files }) => (
                <Link href={filePage(branch.id, "/", number)}>{count(files, "file")}</Link>
              ),
              Actions: ({ number }) => <RollBack branch={branch} to={number} />,
            }}
          />
          <Pager next={next_cursor} />
        </>
      )}
    </Loaded>
  );
}

/** The versions that changed one path. */
export function Revisions({ branch, path }: { branch: Branch; path: string }) {
  const page = usePage(`revisions of ${branch.id}`, ({ cursor, limit }) =>
    api.GET("/branches/{branch}/revisions", {
      params: { path: { branch: branch.id }, query: { path, cursor, limit } },
    }),
  );
  return (
    <Loaded query={page}>
      {({ items, next_cursor }) => (
        <>
          <Card title="History of this file">
            <Table
              label="revisions"
              rows={items}
              identify={({ version }) => version.id}
              empty="These versions did not change it."
              columns={{
                Version: ({ version: { number }, file }) =>
                  file ? (
                    <Link href={filePage(branch.id, path, number)}>Version {number}</Link>
                  ) : (
                    `Version ${number}`
                  ),
                Time: ({ version }) => <When at={version.created_at} />,
                By: ({ version }) => version.author,
                Message: ({ version }) => version.message,
                Size: ({ file }) => (file ? size(file.size_bytes) : "removed"),
                Diff: ({ version }) => (
                  <Link href={versionPage(branch.id, version.number, path)}>Changes</Link>
                ),
                Actions: ({ version, file }) =>
                  file && <RollBack branch={branch} to={version.number} path={path} />,
              }}
            />
          </Card>
          <Pager next={next_cursor} />
        </>
      )}
    </Loaded>
  );
}
