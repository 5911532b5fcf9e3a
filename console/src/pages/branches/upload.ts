import { api, bytes, data, type Schemas } from "../../api/client";
import { holdingThePage, pause, persistently } from "../../api/patience";
import { MIB } from "../../ui/format";

const MOST_PUT_BYTES = 4 * MIB;
const PIECE_BYTES = 8 * MIB;
const POLL_MS = 1000;

/** Ends when the file or the archive has become a version. */
export async function upload(
  branch: string,
  wish: Schemas["BranchImportIn"] & { path: string },
  file: File,
  sent: (bytes: number) => void,
): Promise<void> {
  if (wish.format === "file" && !wish.replace && file.size <= MOST_PUT_BYTES) {
    const params = { path: { branch }, query: { path: wish.path, message: wish.message } };
    await api.PUT("/branches/{branch}/file", { params, ...bytes(file) });
    return;
  }
  let job = await data(
    api.POST("/branches/{branch}/imports", { params: { path: { branch } }, body: wish }),
  );
  const path = { branch, branch_import: job.id };
  await holdingThePage(async () => {
    while (job.state === "uploading") {
      const offset = job.received_bytes;
      const params = { path, query: { offset, last: offset + PIECE_BYTES >= file.size } };
      const piece = bytes(file.slice(offset, offset + PIECE_BYTES));
      sent(offset);
      job = await persistently(() =>
        data(api.PUT("/branches/{branch}/imports/{branch_import}/content", { params, ...piece })),
      );
    }
  });
  sent(file.size);
  while (job.state === "importing") {
    await pause(POLL_MS);
    job = await persistently(() =>
      data(api.GET("/branches/{branch}/imports/{branch_import}", { params: { path } })),
    );
  }
  if (job.state !== "done") throw new Error(job.error?.message ?? "The import was cancelled.");
}
