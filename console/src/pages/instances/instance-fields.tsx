import { api } from "../../api/client";
import { useApi, whole } from "../../api/queries";
import { Boxes, Check, Input, RateInput, Select } from "../../ui/fields";
import { Loaded } from "../../ui/page";

export const METHODS = ["auto", "stream", "direct"] as const;

export const FORCE = <Check name="force" label="Cut the power without asking the OS first" />;

type Named = "/flavors" | "/ssh-keys" | "/networks" | "/hosts" | "/services" | "/policies";

export function useNames(path: Named, project?: string) {
  return useApi(["names", path, project], async () => {
    const all = await whole<{ name: string }>((query) =>
      api.GET(path, { params: { query: { ...query, project } } }),
    );
    return { data: [...new Set(all.data?.map(({ name }) => name))] };
  });
}

export function FlavorChoice({ project }: { project: string }) {
  return (
    <Loaded query={useNames("/flavors", project)}>
      {(names) => <Select name="flavor" label="Flavor" choices={[["", "The default"], ...names]} />}
    </Loaded>
  );
}

export function KeyChoice({ project, hint }: { project: string; hint: string }) {
  return (
    <Loaded query={useNames("/ssh-keys", project)}>
      {(names) => <Boxes name="ssh_keys" label="SSH keys" choices={names} hint={hint} />}
    </Loaded>
  );
}

export function NetworkChoice({ project }: { project: string }) {
  return (
    <Loaded query={useNames("/networks", project)}>
      {(names) => (
        <Boxes
          name="networks"
          label="Networks"
          choices={names}
          hint="With none ticked, the default."
        />
      )}
    </Loaded>
  );
}

export function FillRate({ bytes }: { bytes?: number | null }) {
  return <RateInput name="fill_bytes_per_second" label="Background copy" bytes={bytes} />;
}

/** An instance that has a bound cannot be left without one. */
export function LatencyBound({ present }: { present?: number }) {
  return (
    <Input
      name="latency_bound_ms"
      label="Bound on the guest's disk latency during the copy, ms"
      type="number"
      min={1}
      placeholder="The default"
      defaultValue={present}
      required={present !== undefined}
    />
  );
}
