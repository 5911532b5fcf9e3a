import { api, PREFIX, type Schemas } from "../../api/client";
import { useApi } from "../../api/queries";
import { Card, Empty, Loaded, Notice } from "../../ui/page";
import { TextFilter } from "../../ui/table";
import { address, useUrl } from "../../ui/url";
import { Changes } from "../files/changes";
import { Content } from "../files/content";
import { type Entry, nameOf } from "../files/entry";
import { Attributes, Listing, Trail } from "../files/listing";

type Props = { image: Schemas["ImageOut"] };
type Place = { partition?: number; path?: string };

export function imageFilePage(id: string, version: number, { partition, path }: Place = {}) {
  return address(`/images/${id}`, { tab: "files", version, partition, path });
}

function contentUrl(id: string, version: number, { partition, path }: Place) {
  return address(`${PREFIX}/images/${id}/versions/${version}/files/content`, { partition, path });
}

export function entryOf(file: Schemas["ImageFile"]): Entry {
  return { ...file, size_bytes: file.size };
}

export function gapOf({ partition, path, reason }: Schemas["ImageGap"]): string {
  const place = partition === null ? "the disk" : `partition ${partition}`;
  return `${path ? `${path} in ${place}` : place}: ${reason}`;
}

function Unread({ gaps }: { gaps: Schemas["ImageGap"][] }) {
  return (
    <Notice tone="warn">{gaps.length > 0 && `Not read: ${gaps.map(gapOf).join("; ")}.`}</Notice>
  );
}

export function ImageFiles({ image }: Props) {
  const [{ version, partition: chosen, path = "/", cursor: after }, change] = useUrl();
  const number = Number(version ?? image.version);
  const query = { path, after, partition: chosen ? Number(chosen) : undefined, limit: 100 };
  const page = useApi(["image files", image.id, number, query], () =>
    api.GET("/images/{image}/versions/{number}/files", {
      params: { path: { image: image.id, number }, query },
    }),
  );
  const locate = (inner: string) => imageFilePage(image.id, number, { ...query, path: inner });
  const file = page.data?.entries.find((entry) => entry.path === path);
  return (
    <>
      <div className="card-head">
        <Trail path={path} locate={locate} />
        <div className="row filters">
          <TextFilter name="version" label="Version" type="number" />
          {page.data && (
            <select
              aria-label="Partition"
              value={page.data.partition}
              onChange={(event) => change({ partition: event.target.value, path: "" })}
            >
              {page.data.partitions.map((one) => (
                <option key={one} value={one}>
                  Partition {one}
                </option>
              ))}
            </select>
          )}
          {file?.kind === "file" && (
            <a className="button" href={contentUrl(image.id, number, file)} download={nameOf(path)}>
              Download
            </a>
          )}
        </div>
      </div>
      <Loaded query={page}>
        {({ entries, next, unread }) => (
          <>
            <Unread gaps={unread} />
            {file?.kind === "file" && <Content url={contentUrl(image.id, number, file)} />}
            {file ? (
              <Card title="Attributes">
                <Attributes entry={entryOf(file)} />
              </Card>
            ) : (
              <Listing entries={entries.map(entryOf)} next={next} locate={locate} />
            )}
          </>
        )}
      </Loaded>
    </>
  );
}

export function ImageChanges({ image }: Props) {
  const [{ version, base_number }] = useUrl();
  const number = Number(version ?? image.version);
  const base = Number(base_number ?? number - 1);
  return (
    <>
      <div className="row filters">
        <TextFilter name="version" label="Version" type="number" />
        <TextFilter name="base_number" label="Other version" type="number" />
        {base > 0 && (
          <span className="muted">
            From version {base} to version {number}
          </span>
        )}
      </div>
      {base > 0 ? (
        <Differences image={image} before={base} after={number} />
      ) : (
        <Empty>There is no earlier version to compare it with.</Empty>
      )}
    </>
  );
}

function Differences({ image, ...sides }: Props & { before: number; after: number }) {
  const query = { base_number: sides.before, after: useUrl()[0].cursor, limit: 100 };
  const page = useApi(["image changes", image.id, sides.after, query], () =>
    api.GET("/images/{image}/versions/{number}/diff", {
      params: { path: { image: image.id, number: sides.after }, query },
    }),
  );
  return (
    <Loaded query={page}>
      {({ changes, next, unread }) => (
        <>
          <Unread gaps={unread} />
          <Changes
            changes={changes.map((change) => ({
              ...change,
              place: `partition ${change.partition}`,
              before: change.before && entryOf(change.before),
              after: change.after && entryOf(change.after),
            }))}
            next={next}
            content={(side, change) => contentUrl(image.id, sides[side], change)}
          />
        </>
      )}
    </Loaded>
  );
}
