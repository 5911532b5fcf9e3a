package provider

import (
	"context"

	"falsework/terraform/internal/api"
	. "falsework/terraform/internal/lifecycle"
)

type host struct {
	ID           string   `tfsdk:"id"`
	Name         string   `tfsdk:"name"`
	Zone         *string  `tfsdk:"zone"`
	Rack         *string  `tfsdk:"rack"`
	Tags         []string `tfsdk:"tags"`
	CPURatio     float64  `tfsdk:"cpu_ratio"`
	DiskRate     *int64   `tfsdk:"disk_bytes_per_second"`
	NetworkRate  *int64   `tfsdk:"network_bytes_per_second"`
	QoS          bool     `tfsdk:"qos"`
	Draining     *bool    `tfsdk:"draining"`
	ForceDestroy bool     `tfsdk:"force_destroy"`
	Token        *string  `tfsdk:"token"`
	State        string   `tfsdk:"state"`
	CPUCount     int64    `tfsdk:"cpu_count"`
	MemoryBytes  int64    `tfsdk:"memory_bytes"`
}

var hostKind = Kind[host]{
	Name:     "host",
	Doc:      "A server that runs VMs, once its agent has joined with the `token`. It cannot be destroyed while it has a VM, a service or a disk. For operators.",
	ImportID: byName,
	Attributes: Attributes{
		"id":                       idAttribute,
		"name":                     nameAttribute,
		"zone":                     {Type: Text, Is: Optional, Doc: "Its zone."},
		"rack":                     {Type: Text, Is: Optional, Doc: "Its rack."},
		"tags":                     {Type: TextSet, Default: Empty{}, Doc: "They count as a node's do."},
		"cpu_ratio":                {Type: Fraction, Default: 4, Doc: "Virtual CPUs for each real one."},
		"disk_bytes_per_second":    {Type: Number, Is: Optional, Doc: "What its disk can always deliver. Without it, no disk gets a guarantee."},
		"network_bytes_per_second": {Type: Number, Is: Optional, Doc: "The same for its network."},
		"qos":                      {Type: Flag, Default: true, Doc: "Whether guarantees, limits and weights apply."},
		"draining":                 {Type: Flag, Is: Optional | Computed, Doc: "Whether it takes no VM, and moves all away. An apply does not wait for that. Left out, it stays as it is."},
		"force_destroy":            {Type: Flag, Is: Unreadable, Default: false, Doc: "Whether it is destroyed even with writes to views that have not landed."},
		"token":                    {Type: Text, Is: Computed | Sensitive | Unreadable, Doc: "For `FALSEWORK_HOST_TOKEN`. It works once, within a day. An imported host has none."},
		"state":                    {Type: Text, Is: Computed | Volatile, Doc: "`joining`, `ready`, `draining`, `troubled` or `unreachable`."},
		"cpu_count":                {Type: Number, Is: Computed | Volatile, Doc: "Its real CPUs, once it has joined."},
		"memory_bytes":             {Type: Number, Is: Computed | Volatile, Doc: "Its memory, once it has joined."},
	},
	Create: func(ctx context.Context, s api.Session, m *host) error {
		made, err := api.Reply[api.HostWithTokenOut](s.CreateHost(ctx, nil, api.HostIn{
			Name: m.Name, Zone: m.Zone, Rack: m.Rack, Tags: whole(m.Tags), CpuRatio: &m.CPURatio,
			DiskBytesPerSecond: m.DiskRate, NetworkBytesPerSecond: m.NetworkRate, Qos: &m.QoS,
		}))
		m.ID, m.Token = made.Id, &made.Token
		if err != nil || !valueOf(m.Draining) {
			return err
		}
		return updateHost(ctx, s, *m, host{})
	},
	Read: func(ctx context.Context, s api.Session, m *host) error {
		found, err := api.Reply[api.HostOut](s.ShowHost(ctx, m.ID, nil))
		*m = host{
			ID: found.Id, Name: found.Name, Zone: found.Zone, Rack: found.Rack, Tags: found.Tags, CPURatio: found.CpuRatio,
			DiskRate: found.DiskBytesPerSecond, NetworkRate: found.NetworkBytesPerSecond, QoS: found.Qos, Draining: &found.Draining,
			ForceDestroy: m.ForceDestroy, Token: m.Token, State: string(found.State), CPUCount: found.CpuCount, MemoryBytes: found.MemoryBytes,
		}
		return err
	},
	Plan: func(_ context.Context, _ api.Session, change *Change[host]) error {
		if valueOf(change.Planned.Draining) && !valueOf(change.Prior.Draining) {
			change.Warn(change.Prior.Name+" will be drained", "Each VM that runs on it is shut down, and started on another host. A service and its clients go together.")
		}
		return nil
	},
	Update: updateHost,
	Delete: func(ctx context.Context, s api.Session, m host) error {
		return api.Done(s.DeleteHost(ctx, m.ID, &api.DeleteHostParams{Force: &m.ForceDestroy}))
	},
}

func updateHost(ctx context.Context, s api.Session, m, prior host) error {
	change := api.HostChange{
		Name: &m.Name, Zone: m.Zone, Rack: m.Rack, Tags: whole(m.Tags), CpuRatio: &m.CPURatio,
		DiskBytesPerSecond: m.DiskRate, NetworkBytesPerSecond: m.NetworkRate, Qos: &m.QoS,
	}
	// An older plan must not end a drain that an operator has begun since.
	if valueOf(m.Draining) != valueOf(prior.Draining) {
		change.Draining = m.Draining
	}
	return api.Done(s.UpdateHost(ctx, m.ID, nil, change))
}
