import createClient from "openapi-fetch";
import type { components, paths } from "./schema";

export const PREFIX = "/api/v1";

export type Schemas = components["schemas"];
type Paths = { [P in keyof paths as P extends `/api/v1${infer Rest}` ? Rest : never]: paths[P] };

export class ApiError extends Error {
  readonly code: string;
  readonly faults: Schemas["Problem"]["errors"];

  constructor(
    readonly status: number,
    problem: Partial<Schemas["Problem"]>,
  ) {
    super(problem.detail ?? `The server answered ${status}.`);
    this.code = problem.code ?? "unknown";
    this.faults = problem.errors ?? [];
  }

  get isPassing(): boolean {
    return [0, 429, 502, 503, 504].includes(this.status);
  }
}

export const credentials = { csrfToken: "" };

/** Any answer but a success is thrown as an `ApiError`. */
export const api = createClient<Paths>({ baseUrl: PREFIX });

api.use({
  onRequest({ request }) {
    if (request.method !== "GET") request.headers.set("X-CSRF-Token", credentials.csrfToken);
  },
  onResponse: ({ response }) => requireSuccess(response),
  onError: unreachable,
});

async function requireSuccess(response: Response): Promise<void> {
  if (response.ok) return;
  const problem = (await response.json().catch(() => ({}))) as Partial<Schemas["Problem"]>;
  throw new ApiError(response.status, problem);
}

function unreachable(): ApiError {
  return new ApiError(0, { detail: "The server cannot be reached." });
}

/** The bytes behind a link to one of the API's downloads. */
export async function download(url: string): Promise<Uint8Array> {
  const response = await fetch(url).catch(() => Promise.reject(unreachable()));
  await requireSuccess(response);
  return new Uint8Array(await response.arrayBuffer());
}

export type Reply<T> = Promise<{ data?: T }>;

export async function data<T>(reply: Reply<T>): Promise<T> {
  return (await reply).data as T;
}

/** The options of a request whose body is a file's bytes, which the spec calls a string. */
export function bytes(blob: Blob) {
  const headers = { "Content-Type": "application/octet-stream" };
  return { body: "", bodySerializer: () => blob, headers };
}
