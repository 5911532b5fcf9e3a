import { ApiError, api, bytes, data, type Schemas } from "../../api/client";
import { MIB } from "../../ui/format";

const PIECE_BYTES = 8 * MIB;
const ATTEMPTS = 6;

/** Sends the rest of the file. A piece is safe to repeat, so a passing fault only delays it. */
export async function upload(
  job: Schemas["ImageImportOut"],
  file: File,
  sent: (bytes: number) => void,
): Promise<void> {
  const warn = (event: BeforeUnloadEvent) => event.preventDefault();
  addEventListener("beforeunload", warn);
  try {
    let now = job;
    while (now.state === "uploading") {
      sent(now.received_bytes);
      now = await sendPiece(job.id, file, now.received_bytes);
    }
    if (now.error) throw new Error(now.error.message);
  } finally {
    removeEventListener("beforeunload", warn);
  }
}

async function sendPiece(id: string, file: File, offset: number) {
  const params = { path: { image_import: id }, query: { offset } };
  const piece = bytes(file.slice(offset, offset + PIECE_BYTES));
  for (let attempt = 1; ; attempt++) {
    try {
      return await data(api.PUT("/image-imports/{image_import}/content", { params, ...piece }));
    } catch (error) {
      if (attempt === ATTEMPTS || !(error instanceof ApiError && error.isPassing)) throw error;
      await new Promise((resume) => setTimeout(resume, 500 * 2 ** attempt));
    }
  }
}
