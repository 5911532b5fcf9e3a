import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { api, data, PREFIX } from "../api/client";
import { words } from "../ui/format";
import { Card, Empty, Loaded, Page } from "../ui/page";
import { byPlace, Table, TextFilter } from "../ui/table";
import { useUrl } from "../ui/url";

interface Shape {
  $ref?: string;
  type?: string;
  description?: string;
  enum?: unknown[];
  anyOf?: Shape[];
  items?: Shape;
  properties?: Record<string, Shape>;
  required?: string[];
}

interface Body {
  content?: Record<string, { schema?: Shape }>;
}

interface Operation {
  summary: string;
  description?: string;
  tags: string[];
  "x-least-role"?: string;
  parameters: { name?: string; required?: boolean; description?: string; schema?: Shape }[];
  requestBody?: Body;
  responses: Record<string, Body>;
}

interface Spec {
  paths: Record<string, Record<string, Operation>>;
  components: { schemas: Record<string, Shape> };
}

export function ApiReference() {
  const [url] = useUrl();
  const spec = useQuery({
    queryKey: ["spec"],
    queryFn: () => data(api.GET("/openapi.json")),
    staleTime: "static",
  });
  return (
    <Page
      title="API reference"
      actions={
        <a className="button" href={`${PREFIX}/openapi.json`}>
          openapi.json
        </a>
      }
    >
      <p>
        The console uses only these routes. Programs send <code>Authorization: Bearer TOKEN</code>.
      </p>
      <div className="row filters">
        <TextFilter />
      </div>
      <Loaded query={spec}>
        {(document) => <Routes spec={document as unknown as Spec} search={url.search ?? ""} />}
      </Loaded>
    </Page>
  );
}

function Routes({ spec, search }: { spec: Spec; search: string }) {
  const routes = Object.entries(spec.paths)
    .flatMap(([path, methods]) =>
      Object.entries(methods).map(([method, operation]) => ({
        line: `${method.toUpperCase()} ${path}`,
        operation,
      })),
    )
    .filter(({ line, operation }) =>
      `${line} ${operation.summary}`.toLowerCase().includes(search.toLowerCase()),
    );
  if (!routes.length) return <Empty>No route matches.</Empty>;
  return [...new Set(routes.map(({ operation }) => operation.tags[0] ?? ""))].map((tag) => (
    <Card key={tag} title={words(tag)}>
      <div>
        {routes
          .filter(({ operation }) => operation.tags[0] === tag)
          .map((route) => (
            <Route key={route.line} spec={spec} {...route} />
          ))}
      </div>
    </Card>
  ));
}

function Route({ spec, line, operation }: { spec: Spec; line: string; operation: Operation }) {
  const [open, setOpen] = useState(false);
  const resolve = (shape: Shape = {}): Shape =>
    shape.anyOf ? resolve(shape.anyOf[0]) : (spec.components.schemas[nameOf(shape)] ?? shape);

  function typeOf(shape: Shape = {}): string {
    if (shape.anyOf) return shape.anyOf.map(typeOf).join(" or ");
    if (shape.items) return `list of ${typeOf(shape.items)}`;
    return resolve(shape).enum?.join(", ") ?? (nameOf(shape) || shape.type || "any");
  }

  function fields(body: Body = {}) {
    const shape = resolve(Object.values(body.content ?? {})[0]?.schema);
    const item = shape.properties?.next_cursor ? resolve(shape.properties.items?.items) : shape;
    return Object.entries(item.properties ?? {}).map(([name, schema]) => ({
      name,
      schema,
      description: schema.description,
      required: item.required?.includes(name),
    }));
  }

  const parts = {
    Parameter: operation.parameters.filter(({ name }) => name),
    "In the request": fields(operation.requestBody),
    "In the reply, or each of its items": fields(Object.values(operation.responses)[0]),
  };
  return (
    <details className="operation" onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <code>
          <b>{line.split(" ")[0]}</b> {line.split(" ")[1]}
        </code>{" "}
        <span className="muted">{operation.summary}</span>
      </summary>
      {open && (
        <div className="stack">
          <p>
            {operation.description} Least role: {operation["x-least-role"] ?? "none"}.
          </p>
          {Object.entries(parts).map(
            ([heading, rows]) =>
              rows.length > 0 && (
                <Table<Operation["parameters"][number]>
                  key={heading}
                  label={`${line}: ${heading}`}
                  rows={rows}
                  identify={byPlace}
                  columns={{
                    [heading]: (row) => <code>{row.required ? row.name : `${row.name}?`}</code>,
                    Type: (row) => typeOf(row.schema),
                    Description: (row) => row.description,
                  }}
                />
              ),
          )}
        </div>
      )}
    </details>
  );
}

function nameOf(shape: Shape): string {
  return shape.$ref?.split("/").at(-1) ?? "";
}
