import { Link } from "wouter";
import { api, type Schemas } from "../../api/client";
import { useApi, whole } from "../../api/queries";
import { Action } from "../../ui/action";
import { Card, Loaded } from "../../ui/page";
import { Fold } from "../files/changes";
import { TextDiff } from "../files/content";
import { nameOf } from "../files/entry";
import { type Branch, contentUrl, filePage, type Version } from "./branch";
import { Message } from "./branch-fields";
import { edit } from "./file-actions";

type Props = { branch: Branch; version: Version };
type Conflict = Schemas["MergeConflictOut"];

const CAUSES: Record<Conflict["cause"], string> = {
  "both-changed": "Both sides changed it.",
  "removed-here": "This side removed it, and the other changed it. The changed file is kept.",
  "removed-there": "The other side removed it, and this one changed it. The changed file is kept.",
};

export function Conflicts({ branch, version }: Props) {
  const path = { branch: branch.id, number: version.number };
  const query = useApi(["conflicts", version.id], () =>
    whole((query) =>
      api.GET("/branches/{branch}/versions/{number}/conflicts", { params: { path, query } }),
    ),
  );
  return (
    <Card title="Conflicts">
      <Loaded query={query}>
        {(conflicts) => (
          <>
            {conflicts.length < version.conflict_count && (
              <p className="muted">
                You can see {conflicts.length} of {version.conflict_count}.
              </p>
            )}
            <div className="changes">
              {conflicts.map((conflict) => (
                <Fold
                  key={conflict.path}
                  begins={conflicts.length === 1}
                  summary={
                    <>
                      <code>{conflict.path}</code> <small>{CAUSES[conflict.cause]}</small>
                    </>
                  }
                >
                  <Sides branch={branch} version={version} conflict={conflict} />
                </Fold>
              ))}
            </div>
          </>
        )}
      </Loaded>
    </Card>
  );
}

function Sides({ branch, version, conflict: { path, saved_as } }: Props & { conflict: Conflict }) {
  const link = (file: string) => (
    <Link href={filePage(branch.id, file, version.number)}>{nameOf(file)}</Link>
  );
  if (!saved_as) return <p>The branch has {link(path)}.</p>;
  const content = (file: string) => contentUrl(branch.id, file, version.number);
  return (
    <>
      <div className="card-head">
        <p>
          From {link(path)} to the other side's {link(saved_as)}:
        </p>
        {branch.actions.includes("write") && (
          <div className="row">
            <Action
              label="Keep ours"
              of={`at ${path}`}
              run={(form) => edit(branch, form, { op: "remove", path: saved_as, recursive: true })}
              outcome={() => <p>The other side's copy has been removed.</p>}
            >
              <p>This adds a version without {saved_as}.</p>
              <Message />
            </Action>
            <Action
              label="Take theirs"
              of={`at ${path}`}
              run={(form) =>
                edit(
                  branch,
                  form,
                  { op: "remove", path, recursive: true },
                  { op: "move", path: saved_as, to: path },
                )
              }
              outcome={() => <p>The other side's file has taken its place.</p>}
            >
              <p>
                This adds a version in which {saved_as} replaces whatever is at {path} now.
              </p>
              <Message />
            </Action>
          </div>
        )}
      </div>
      <TextDiff before={content(path)} after={content(saved_as)} />
    </>
  );
}
