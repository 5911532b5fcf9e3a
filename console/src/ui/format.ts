const UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];

export const MIB = 2 ** 20;
export const GIB = 2 ** 30;

export function size(bytes: number): string {
  const power = Math.min(Math.max(0, Math.floor(Math.log2(bytes) / 10)), UNITS.length - 1);
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${UNITS[power]}`;
}

export function rate(bytes: number): string {
  return `${size(bytes)}/s`;
}

export function duration(seconds: number): string {
  if (seconds < 9.95) return `${Math.max(0, seconds).toFixed(1)} s`;
  const whole = Math.round(seconds);
  if (whole < 120) return `${whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor(whole / 60) % 60} min`;
}

/** Rounded down, so that 100% means that nothing is left. */
export function percent(part: number, total: number): string {
  return `${total ? Math.floor((100 * part) / total) : 0}%`;
}

export function count(number: number, noun: string): string {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

export function words(code: string): string {
  return code.charAt(0).toUpperCase() + code.slice(1).replace(/[-_]/g, " ");
}

export function secondsBetween(from: string, to: string): number {
  return (Date.parse(to) - Date.parse(from)) / 1000;
}
