import { Link } from "wouter";
import { api, data } from "../../api/client";
import { useApi } from "../../api/queries";
import { count } from "../../ui/format";
import { Loaded } from "../../ui/page";
import { State } from "../../ui/values";
import { type Branch, hasPast, nameFrom, useFamily, versionPage } from "./branch";
import { type Edge, kinOf, layOut, type Merge, type Stop } from "./graph-layout";

const MOST_BRANCHES = 30;
const MOST_MERGES = 20;
/** In pixels. The style sheet gives each lane's name the same height. */
const [COLUMN, LANE] = [76, 48];

export function Graph({ branch }: { branch: Branch }) {
  return (
    <Loaded query={useFamily(branch)}>
      {(family) => (
        <>
          <Lanes branch={branch} kin={kinOf(family, branch.id, MOST_BRANCHES)} />
          <p className="muted">
            {family.length > MOST_BRANCHES &&
              `These are the ${MOST_BRANCHES} nearest of ${family.length} related branches. `}
            Grey lines are forks, and blue ones the latest {MOST_MERGES} merges of each branch.
            Dotted lines skip versions. Yellow marks conflicts.
          </p>
        </>
      )}
    </Loaded>
  );
}

async function mergesOf(kin: Branch[]) {
  const written = kin.filter((one) => hasPast(one) && one.version > (one.source_version ?? 0) + 1);
  const query = { operation: "merge", limit: MOST_MERGES } as const;
  const lists = written.map(async ({ id }) => {
    const params = { path: { branch: id }, query };
    const { items } = await data(api.GET("/branches/{branch}/versions", { params }));
    return items.filter(({ branch_id }) => branch_id === id);
  });
  return { data: (await Promise.all(lists)).flat() };
}

function Lanes({ branch, kin }: { branch: Branch; kin: Branch[] }) {
  const query = useApi(["merges", kin.map(({ id, version }) => [id, version])], () =>
    mergesOf(kin),
  );
  return (
    <Loaded query={query}>
      {(merges) => (
        <div className="graph">
          <ul>
            {kin.map((one) => (
              <li key={one.id} aria-current={one.id === branch.id}>
                <Link href={`/branches/${one.id}?tab=graph`}>{nameFrom(branch.project, one)}</Link>
                <State value={one.kind} />
              </li>
            ))}
          </ul>
          <Drawing kin={kin} merges={merges} />
        </div>
      )}
    </Loaded>
  );
}

const x = ({ column }: Stop) => (column + 0.5) * COLUMN;
const y = ({ lane }: Stop) => (lane + 0.5) * LANE;

/** A line leaves its lane between two columns, and runs between two lanes, so it meets no stop. */
function route({ kind, from, to }: Edge): string {
  const start = `M${x(from)} ${y(from)}`;
  const bend = (left: number, top: number, right: number, bottom: number) =>
    `C${left + COLUMN / 2} ${top} ${right - COLUMN / 2} ${bottom} ${right} ${bottom}`;
  if (kind === "step" || kind === "leap") return `${start}H${x(to)}`;
  if (to.column === from.column + 1) return start + bend(x(from), y(from), x(to), y(to));
  const gutter = y(to) + (from.lane < to.lane ? -LANE : LANE) / 2;
  const [joins, leaves] = [x(from) + COLUMN, x(to) - COLUMN];
  return `${start}${bend(x(from), y(from), joins, gutter)}H${leaves}${bend(leaves, gutter, x(to), y(to))}`;
}

function Drawing({ kin, merges }: { kin: Branch[]; merges: Merge[] }) {
  const { stops, edges } = layOut(kin, merges);
  const width = Math.max(...stops.map(x)) + COLUMN / 2;
  return (
    <section aria-label="Versions" tabIndex={0}>
      <svg width={width} height={kin.length * LANE} aria-hidden>
        {edges.map((edge, index) => (
          <path key={index} className={edge.kind} d={route(edge)} />
        ))}
      </svg>
      {stops.map((stop) => {
        const owner = kin[stop.lane] as Branch;
        const conflicts = stop.conflicts ? `, with ${count(stop.conflicts, "conflict")}` : "";
        const name = `Version ${stop.number} of ${owner.name}${conflicts}`;
        return (
          <Link
            key={`${stop.lane} ${stop.number}`}
            href={versionPage(owner.id, stop.number)}
            aria-label={name}
            title={name}
            className={conflicts ? "warn" : stop.number === owner.version ? "busy" : "plain"}
            style={{ left: x(stop), top: y(stop) }}
          >
            {stop.number}
          </Link>
        );
      })}
    </section>
  );
}
