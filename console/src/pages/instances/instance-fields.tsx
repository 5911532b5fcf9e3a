import { api } from "../../api/client";
import { useApi, whole } from "../../api/queries";
import { Boxes, Check, Input, Select } from "../../ui/fields";
import { MIB } from "../../ui/format";
import { Loaded } from "../../ui/page";

export const METHODS = ["auto", "stream", "direct"] as const;

export const FORCE = <Check name="force" label="Cut the power without asking the OS first" />;

function useNames(path: "/flavors" | "/ssh-keys" | "/networks", project: string) {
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
  return (
    <Input
      name="fill_bytes_per_second"
      label="Background copy, MiB/s"
      type="number"
      step="any"
      placeholder="No limit"
      defaultValue={bytes ? bytes / MIB : ""}
    />
  );
}
