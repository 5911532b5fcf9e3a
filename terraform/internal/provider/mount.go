package provider

import (
	"cmp"
	"context"
	"fmt"

	"falsework/terraform/internal/api"
	. "falsework/terraform/internal/lifecycle"
	"falsework/terraform/internal/spelling"
)

type mount struct {
	ID       string   `tfsdk:"id"`
	Project  string   `tfsdk:"project"`
	Name     string   `tfsdk:"name"`
	View     string   `tfsdk:"view"`
	Host     string   `tfsdk:"host"`
	Protocol string   `tfsdk:"protocol"`
	Clients  []string `tfsdk:"clients"`
	Hoard    bool     `tfsdk:"hoard"`
	Wait     bool     `tfsdk:"wait"`
	State    string   `tfsdk:"state"`
	Source   *string  `tfsdk:"source"`
	Options  *string  `tfsdk:"options"`
	Socket   *string  `tfsdk:"socket"`
}

var mountKind = Kind[mount]{
	Name:     "mount",
	Doc:      "A view, as one file host serves it to one client, with the rights of the provider's token. Destroying it loses its non-persistent and volatile files.",
	ImportID: byProjectName,
	Attributes: Attributes{
		"id":       idAttribute,
		"project":  projectAttribute,
		"name":     nameAttribute,
		"view":     {Type: Text, Is: Required, Resolve: viewID, Doc: "What it serves, by name or id."},
		"host":     {Type: Text, Is: Optional | Computed, Resolve: fileHostID, Doc: "The file host, by name or id; else the one with the fewest mounts."},
		"protocol": {Type: Text, Is: Fixed, Default: "nfs", OneOf: []string{"nfs", "virtio-fs"}, Doc: "How it is served."},
		"clients":  {Type: TextSet, Default: Empty{}, Spelling: spelling.Network, Doc: "For NFS, the addresses and networks that may use it; else any."},
		"hoard":    {Type: Flag, Default: false, Doc: "Whether the host keeps all its files, against an outage."},
		"wait":     {Type: Flag, Is: Unreadable, Default: true, Doc: "Whether a create or an update lasts until it is served, and hoarded if asked."},
		"state":    {Type: Text, Is: Computed | Volatile, Doc: "`pending`, `serving` or `unreachable`."},
		"source":   {Type: Text, Is: Computed | Sensitive, Doc: "For NFS, what to mount. Only its maker is told."},
		"options":  {Type: Text, Is: Computed, Doc: "For NFS, what `mount -o` takes."},
		"socket":   {Type: Text, Is: Computed, Doc: "For virtio-fs, a path on the host, once it is served."},
	},
	Create: func(ctx context.Context, s api.Session, m *mount) (err error) {
		m.ID, err = idOf(api.Reply[identified](s.CreateMount(ctx, nil, api.MountIn{
			Name: m.Name, View: m.View, Host: unlessEmpty(m.Host), Protocol: new(api.MountProtocol(m.Protocol)), Clients: whole(m.Clients), Hoard: &m.Hoard,
		})))
		if err != nil {
			return err
		}
		return awaitServing(ctx, s, *m)
	},
	Read: func(ctx context.Context, s api.Session, m *mount) error {
		found, err := api.Reply[api.MountOut](s.ShowMount(ctx, m.ID, nil))
		*m = mount{
			ID: found.Id, Project: cmp.Or(m.Project, found.Project), Name: found.Name, View: found.ViewId, Host: found.Host,
			Protocol: string(found.Protocol), Clients: found.Clients, Hoard: found.Hoard, Wait: m.Wait,
			State: string(found.State), Source: found.Source, Options: found.Options, Socket: found.Socket,
		}
		return err
	},
	// These are not Volatile: an instance with one in its user data would be replaced by any update.
	Plan: func(_ context.Context, _ api.Session, change *Change[mount]) error {
		if len(change.Differing("host")) != 0 {
			change.Recompute("source", "options", "socket")
		}
		return nil
	},
	Update: func(ctx context.Context, s api.Session, m, _ mount) error {
		wish := api.MountChange{Name: &m.Name, View: &m.View, Host: &m.Host, Clients: whole(m.Clients), Hoard: &m.Hoard}
		if err := api.Done(s.UpdateMount(ctx, m.ID, nil, wish)); err != nil {
			return err
		}
		if err := awaitServing(ctx, s, m); err != nil {
			return Applied{Err: err}
		}
		return nil
	},
	Delete: func(ctx context.Context, s api.Session, m mount) error {
		return api.Done(s.DeleteMount(ctx, m.ID, nil))
	},
}

func awaitServing(ctx context.Context, s api.Session, m mount) error {
	if !m.Wait {
		return nil
	}
	return api.Wait(ctx, m.Name+" to be served", func() (bool, error) {
		found, err := api.Reply[api.MountOut](s.ShowMount(ctx, m.ID, nil))
		if found.State == api.MountStateUnreachable {
			return false, fmt.Errorf("its host, %s, is silent", found.Host)
		}
		return found.State == api.MountStateServing && (found.Hoarded || !found.Hoard), err
	})
}
