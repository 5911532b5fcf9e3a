import { api } from "../../api/client";
import { Page } from "../../ui/page";
import { PagedTable, TextFilter, usePage } from "../../ui/table";
import { useUrl } from "../../ui/url";
import { When } from "../../ui/values";

export function EventList() {
  const [{ type, since }] = useUrl();
  const page = usePage("events", (query) =>
    api.GET("/events", { params: { query: { ...query, type: type ? [type] : undefined, since } } }),
  );
  return (
    <Page title="Events">
      <div className="row filters">
        <TextFilter label="Resource" />
        <TextFilter name="type" label="Type" />
        <TextFilter name="since" label="Since" type="date" />
      </div>
      <PagedTable
        label="events"
        page={page}
        empty="Nothing has happened yet. What happens to any resource will be listed here."
        columns={{
          Time: (event) => <When at={event.created_at} />,
          Resource: (event) => event.resource_name,
          Event: (event) => <code>{event.type}</code>,
          Message: (event) => event.message,
          By: (event) => event.actor,
        }}
      />
    </Page>
  );
}
