import { api, bytes, data, type Schemas } from "../../api/client";
import { holdingThePage, persistently } from "../../api/patience";
import { MIB } from "../../ui/format";

const PIECE_BYTES = 8 * MIB;

/** Sends the rest of the file. */
export function upload(
  job: Schemas["ImageImportOut"],
  file: File,
  sent: (bytes: number) => void,
): Promise<void> {
  return holdingThePage(async () => {
    let now = job;
    while (now.state === "uploading") {
      sent(now.received_bytes);
      now = await sendPiece(job.id, file, now.received_bytes);
    }
    if (now.error) throw new Error(now.error.message);
  });
}

function sendPiece(id: string, file: File, offset: number) {
  const params = { path: { image_import: id }, query: { offset } };
  const piece = bytes(file.slice(offset, offset + PIECE_BYTES));
  return persistently(() =>
    data(api.PUT("/image-imports/{image_import}/content", { params, ...piece })),
  );
}
