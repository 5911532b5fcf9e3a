import { isPassing } from "./queries";

const ATTEMPTS = 6;

export function pause(milliseconds: number): Promise<void> {
  return new Promise((resume) => setTimeout(resume, milliseconds));
}

/** For a request that is safe to repeat, so that a passing fault only delays it. */
export async function persistently<T>(ask: () => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await ask();
    } catch (error) {
      if (attempt === ATTEMPTS || !isPassing(error)) throw error;
      await pause(500 * 2 ** attempt);
    }
  }
}

/** Until the work ends, the browser asks before it leaves the page. */
export async function holdingThePage<T>(work: () => Promise<T>): Promise<T> {
  const warn = (event: BeforeUnloadEvent) => event.preventDefault();
  addEventListener("beforeunload", warn);
  try {
    return await work();
  } finally {
    removeEventListener("beforeunload", warn);
  }
}
