package provider

import (
	"cmp"
	"context"
	"errors"
	"time"

	"falsework/terraform/internal/api"
	. "falsework/terraform/internal/lifecycle"
)

type service struct {
	ID           string         `tfsdk:"id"`
	Project      string         `tfsdk:"project"`
	Name         string         `tfsdk:"name"`
	Kind         string         `tfsdk:"kind"`
	CPUCount     int64          `tfsdk:"cpu_count"`
	MemoryBytes  int64          `tfsdk:"memory_bytes"`
	Zone         *string        `tfsdk:"zone"`
	Beside       *string        `tfsdk:"beside"`
	Host         *string        `tfsdk:"host"`
	Policy       *string        `tfsdk:"policy"`
	Firewall     []firewallRule `tfsdk:"firewall"`
	AutoUpgrade  bool           `tfsdk:"auto_upgrade"`
	Wait         bool           `tfsdk:"wait"`
	ForceDestroy bool           `tfsdk:"force_destroy"`
	State        string         `tfsdk:"state"`
	Release      string         `tfsdk:"release"`
}

var serviceKind = Kind[service]{
	Name:     "service",
	Doc:      "A small VM that holds other VMs' files, or their network stacks. It cannot be destroyed or replaced while it has clients. For the project's admins.",
	ImportID: byProjectName,
	Timeout:  15 * time.Minute,
	Attributes: Attributes{
		"id":            idAttribute,
		"project":       projectAttribute,
		"name":          nameAttribute,
		"kind":          {Type: Text, Is: Required | Fixed, OneOf: []string{"file", "network"}, Doc: "What it serves."},
		"cpu_count":     {Type: Number, Is: Fixed, Default: 1, Doc: "Its CPUs."},
		"memory_bytes":  {Type: Number, Is: Fixed, Default: 512 << 20, Doc: "Its memory."},
		"zone":          {Type: Text, Is: Optional | Fixed | Unreadable, Doc: "The zone of its host."},
		"beside":        {Type: Text, Is: Optional | Fixed | Unreadable | Renamable, Resolve: serviceID, Doc: "A service whose host, and so whose clients, it is to share."},
		"host":          {Type: Text, Is: Optional | Computed | Fixed | Renamable, Resolve: hostID, Doc: "Its first host, which its clients share. Only operators choose one. A drain moves it, and causes no diff."},
		"policy":        {Type: Text, Is: Optional, Resolve: policyID, Doc: "For a file service, by name or id. With none, labelled files are closed."},
		"firewall":      firewallAttribute,
		"auto_upgrade":  {Type: Flag, Default: true, Doc: "Whether it restarts when there is a new image."},
		"wait":          {Type: Flag, Is: Unreadable, Default: true, Doc: "Whether a create lasts until it is healthy."},
		"force_destroy": {Type: Flag, Is: Unreadable, Default: false, Doc: "Whether a file service is destroyed even with writes that have not landed."},
		"state":         {Type: Text, Is: Computed | Volatile, Doc: "`starting`, `healthy`, `unhealthy` or `unreachable`."},
		"release":       {Type: Text, Is: Computed | Volatile, Doc: "The digest of its image."},
	},
	Create: createService,
	Read: func(ctx context.Context, s api.Session, m *service) error {
		found, err := api.Reply[api.ServiceOut](s.ShowService(ctx, m.ID, nil))
		// A drain must not get it replaced, so `host` stays what it was.
		*m = service{
			Zone: m.Zone, Beside: m.Beside, Wait: m.Wait, ForceDestroy: m.ForceDestroy,
			ID: found.Id, Project: cmp.Or(m.Project, found.Project), Name: found.Name, Kind: string(found.Kind),
			CPUCount: found.CpuCount, MemoryBytes: found.MemoryBytes, Host: cmp.Or(m.Host, &found.Host),
			Policy: found.Policy, Firewall: converted(found.Firewall, firewallRuleOf), AutoUpgrade: found.AutoUpgrade,
			State: string(found.State), Release: found.Release,
		}
		return err
	},
	Update: func(ctx context.Context, s api.Session, m, _ service) error {
		rules, err := firewallWish(m.Firewall)
		if err != nil {
			return err
		}
		return api.Done(s.UpdateService(ctx, m.ID, nil, api.ServiceChange{
			Name: &m.Name, Policy: m.Policy, Firewall: &rules, AutoUpgrade: &m.AutoUpgrade,
		}))
	},
	Delete: func(ctx context.Context, s api.Session, m service) error {
		return api.Done(s.DeleteService(ctx, m.ID, &api.DeleteServiceParams{Force: &m.ForceDestroy}))
	},
}

func createService(ctx context.Context, s api.Session, m *service) error {
	rules, err := firewallWish(m.Firewall)
	if err != nil {
		return err
	}
	m.ID, err = idOf(api.Reply[identified](s.CreateService(ctx, nil, api.ServiceIn{
		Name: m.Name, Kind: api.ServiceKind(m.Kind), CpuCount: &m.CPUCount, MemoryBytes: &m.MemoryBytes,
		Zone: m.Zone, Beside: m.Beside, Host: m.Host, Policy: m.Policy, Firewall: &rules, AutoUpgrade: &m.AutoUpgrade,
	})))
	if err != nil || !m.Wait {
		return err
	}
	var trouble error
	err = api.Wait(ctx, m.Name+" to be healthy", func() (bool, error) {
		found, err := api.Reply[api.ServiceOut](s.ShowService(ctx, m.ID, nil))
		if found.Trouble != nil {
			trouble = errors.New(*found.Trouble)
		}
		return found.State == api.ServiceStateHealthy, err
	})
	if err != nil {
		return errors.Join(err, trouble)
	}
	return nil
}
