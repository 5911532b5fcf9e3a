import { api } from "../api/client";
import { PagedTable, usePage } from "./table";
import { When } from "./values";

export function Timeline({ id }: { id: string }) {
  const page = usePage(`events of ${id}`, ({ cursor, limit }) =>
    api.GET("/events", { params: { query: { cursor, limit, resource_id: id } } }),
  );
  return (
    <PagedTable
      label="events"
      page={page}
      empty="Nothing has happened to it lately."
      columns={{
        Time: (event) => <When at={event.created_at} />,
        Event: (event) => <code>{event.type.slice(event.resource_type.length + 1)}</code>,
        Message: (event) => event.message,
        By: (event) => event.actor,
      }}
    />
  );
}
