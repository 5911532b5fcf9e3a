import { Link } from "wouter";
import { api } from "../../api/client";
import { useApi, whole } from "../../api/queries";
import { Input, Select } from "../../ui/fields";
import type { Entries } from "../../ui/form";
import { Loaded } from "../../ui/page";

export function chosenImage(form: Entries): string | undefined {
  const [image, version] = [form.optional("image"), form.optional("version")];
  if (version && !image) throw new Error("Choose the image that the version is of.");
  return version ? `${image}@${version}` : image;
}

/** An adopted instance has no image, and neither has a rollout that converts disks. */
export function imageOf(owner: { image: string | null; image_version: number | null }) {
  return owner.image === null ? undefined : `${owner.image}@${owner.image_version}`;
}

/** The field `image`: the id of one that the project may use. With `present`, it may stay empty. */
export function ImageChoice({ project, present }: { project: string; present?: string }) {
  const images = useApi(["images", project], () =>
    whole((query) => api.GET("/images", { params: { query: { ...query, project } } })),
  );
  return (
    <Loaded query={images}>
      {(all) => (
        <div className="pair">
          {" "}
          <Select
            name="image"
            label="Image"
            required={!present}
            hint={!all.length && <Link href="/images">Import an image first.</Link>}
            choices={[
              ["", present ? `The present one, ${present}` : "Choose…"],
              ...all.map((image) => {
                const owner = image.project === project ? "" : ` (from ${image.project})`;
                return [image.id, `${image.name}${owner}`] as const;
              }),
            ]}
          />
          <Input name="version" label="Version" type="number" min={1} placeholder="The newest" />
        </div>
      )}
    </Loaded>
  );
}
