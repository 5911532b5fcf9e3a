import { api, PREFIX, type Schemas } from "../../api/client";
import { useApi, whole } from "../../api/queries";
import { address } from "../../ui/url";

export type Branch = Schemas["BranchOut"];
export type Version = Schemas["BranchVersionOut"];
type At = string | number | undefined;

export function filePage(id: string, path: string, at?: At): string {
  return address(`/branches/${id}`, { path: path === "/" ? "" : path, at });
}

export function versionPage(id: string, at: At, path?: string): string {
  return address(`/branches/${id}`, { tab: "changes", at, path });
}

export function contentUrl(id: string, path: string, at: At): string {
  return address(`${PREFIX}/branches/${id}/content`, { path, at });
}

/** Whether the caller can read more than its newest version. */
export function hasPast({ kind, rights }: Branch): boolean {
  return kind !== "unversioned" && rights.includes("o");
}

/** All that descend from the same branch as this one, as far as the caller may see them. */
export function useFamily({ family_id }: Branch) {
  return useApi(["family", family_id], () =>
    whole((query) => api.GET("/branches", { params: { query: { ...query, family_id } } })),
  );
}

/** Two projects may each have a branch of one name. */
export function nameFrom(project: string, other: Pick<Branch, "name" | "project">): string {
  return other.project === project ? other.name : `${other.name} (from ${other.project})`;
}
