/** Outlines on a grid of 16. */
const SHAPES = {
  overview: "M2 2h5v6H2zM9 2h5v3H9zM9 7h5v7H9zM2 10h5v4H2z",
  instance: "M2 3h12v10H2zM4.5 6l2 2-2 2M8.5 10h3",
  rollout: "M2 4h5M2 8h8M2 12h11M11 10l2.5 2-2.5 2",
  image: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM8 6.5a1.5 1.5 0 1 0 0 3 1.5 1.5 0 0 0 0-3z",
  flavor: "M4 4h8v8H4zM6.5 2v2M9.5 2v2M6.5 12v2M9.5 12v2M2 6.5h2M2 9.5h2M12 6.5h2M12 9.5h2",
  node: "M2 2.5h12V7H2zM2 9h12v4.5H2zM4.5 4.75h1M4.5 11.25h1",
  trust: "M8 1.8l5 1.8V8c0 3-2 5-5 6.2C5 13 3 11 3 8V3.6zM5.8 8l1.6 1.6 2.9-3.2",
  network: "M6 2h4v3.5H6zM2 10.5h4V14H2zM10 10.5h4V14h-4zM8 5.5V8M4 10.5V8h8v2.5",
  address: "M6.5 2l-2 12M11.5 2l-2 12M2.5 5.5H14M2 10.5h11.5",
  branch: "M4.5 2v12M4.5 11c0-3.5 7-1.5 7-5.5M11.5 2.5a1.5 1.5 0 1 0 0 3 1.5 1.5 0 0 0 0-3z",
  view: "M8 2l6 3-6 3-6-3zM2 8l6 3 6-3M2 11l6 3 6-3",
  mount: "M5.5 2v3M10.5 2v3M3.5 5h9v2.5a4.5 4.5 0 0 1-9 0zM8 12v2.5",
  host: "M2 9h12v4.5H2zM2 9l2-6h8l2 6M4.5 11.25h1",
  hypervisor: "M2 10h12v3.5H2zM2.5 2.5H7V7.5H2.5zM9 2.5h4.5v5H9z",
  snapshot: "M2 5h3l1-2h4l1 2h3v8H2zM8 6.7a2.1 2.1 0 1 0 0 4.2 2.1 2.1 0 0 0 0-4.2z",
  service: "M2 6h4v4H2zM10 2h4v4h-4zM10 10h4v4h-4zM6 8h2M10 4H8v8h2",
  policy: "M3.5 7h9v7h-9zM5.5 7V4.5a2.5 2.5 0 0 1 5 0V7M8 9.7v1.6",
  denial: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM3.8 3.8l8.4 8.4",
  file: "M3.5 2H9l3.5 3.5V14h-9zM9 2v3.5h3.5",
  project: "M2 3h4.5L8 5h6v8H2z",
  user: "M8 2.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5zM3 14a5 4.5 0 0 1 10 0",
  key: "M5 8a3 3 0 1 0 0 6 3 3 0 0 0 0-6zM7.2 8.8L13.5 2.5M11.5 4.5l2 2",
  token: "M2 4h12v2.5a1.5 1.5 0 0 0 0 3V12H2V9.5a1.5 1.5 0 0 0 0-3zM10 6.5v3",
  usage: "M3 14V9M8 14V2M13 14V6",
  event: "M1.5 8h3l2-5 3 10 2-5h3",
  doctor: "M6 2h4v4h4v4h-4v4H6v-4H2V6h4z",
  audit: "M3 2h10v12H3zM5.5 5h5M5.5 8h5M5.5 11h3",
  webhook: "M14 2L2 7l5 2 2 5zM7 9l3-3",
  reference: "M5 4L1.5 8 5 12M11 4l3.5 4-3.5 4M9 3L7 13",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zM10.3 10.3L14 14",
  theme: "M13.5 9.5a5.8 5.8 0 1 1-7-7 5 5 0 0 0 7 7z",
  menu: "M2 4h12M2 8h12M2 12h12",
  done: "M3.5 8.5l3 3 6-7",
};

export type IconName = keyof typeof SHAPES;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg className="icon" viewBox="0 0 16 16" aria-hidden>
      <path d={SHAPES[name]} />
    </svg>
  );
}
