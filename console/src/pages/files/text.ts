import { useQuery } from "@tanstack/react-query";
import { download } from "../../api/client";
import { size } from "../../ui/format";

const MOST_BYTES = 256 * 1024;

/** A file's text, or why there is none to show. */
export type Reading = { text: string } | { obstacle: string };

export function readingOf(content: Uint8Array): Reading {
  if (content.length > MOST_BYTES) return { obstacle: `It is larger than ${size(MOST_BYTES)}.` };
  try {
    const text = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(content);
    if (!text.includes("\0")) return { text };
  } catch {
    // It is not UTF-8.
  }
  return { obstacle: "It is not text." };
}

async function read(url: string | undefined): Promise<Reading> {
  return url ? readingOf(await download(`${url}&length=${MOST_BYTES + 1}`)) : { text: "" };
}

/** A file that is not there reads as empty. */
export function useReadings(...urls: (string | undefined)[]) {
  return useQuery({ queryKey: ["texts", ...urls], queryFn: () => Promise.all(urls.map(read)) });
}
