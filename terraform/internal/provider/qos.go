package provider

import (
	"cmp"
	"context"
	"strings"

	"falsework/terraform/internal/api"
	. "falsework/terraform/internal/lifecycle"
)

const usualWeight = 100

type qos struct {
	ID        string `tfsdk:"id"`
	Project   string `tfsdk:"project"`
	Instance  string `tfsdk:"instance"`
	Interface string `tfsdk:"interface"`
	Guarantee int64  `tfsdk:"guarantee_bytes_per_second"`
	Limit     *int64 `tfsdk:"limit_bytes_per_second"`
	Weight    int64  `tfsdk:"weight"`
}

var qosKind = Kind[qos]{
	Name:     "qos",
	Doc:      "The terms of a VM's disk or network card, which change under the running guest. Destroying it puts the defaults back. The data source's `name` is `INSTANCE:INTERFACE`. For the project's admins.",
	ImportID: "[PROJECT/]INSTANCE:INTERFACE",
	Attributes: Attributes{
		"id":                         {Type: Text, Is: Computed, Doc: "The VM's id and the interface, with a colon between."},
		"project":                    projectAttribute,
		"instance":                   {Type: Text, Is: Required | Fixed, Resolve: instanceID, Doc: "The VM, by name or id. With its id, the terms follow a VM that is replaced."},
		"interface":                  {Type: Text, Is: Required | Fixed, Doc: "`disk`, or `net0` and so on."},
		"guarantee_bytes_per_second": {Type: Number, Default: 0, Doc: "What it always gets. One that its host cannot keep is refused."},
		"limit_bytes_per_second":     {Type: Number, Is: Optional, Doc: "The most that it gets."},
		"weight":                     {Type: Number, Default: usualWeight, Doc: "Its part of what is owed to nobody, from 1 to 1000."},
	},
	Create: func(ctx context.Context, s api.Session, m *qos) error {
		made, err := api.Reply[api.InterfaceOut](s.UpdateInterface(ctx, m.Instance, m.Interface, nil, m.terms()))
		if err == nil {
			m.ID = made.InstanceId + ":" + m.Interface
		}
		return err
	},
	Read: func(ctx context.Context, s api.Session, m *qos) error {
		reference, name, isWhole := strings.Cut(m.ID, ":")
		if !isWhole {
			return api.Missing("Name it as INSTANCE:INTERFACE.")
		}
		owner, err := api.Reply[api.InstanceOut](s.ShowInstance(ctx, reference, nil))
		if err != nil {
			return err
		}
		found, err := api.Reply[api.InterfaceOut](s.ShowInterface(ctx, owner.Id, name, nil))
		*m = qos{
			ID: owner.Id + ":" + name, Project: cmp.Or(m.Project, owner.Project), Instance: owner.Id, Interface: name,
			Guarantee: found.GuaranteeBytesPerSecond, Limit: found.LimitBytesPerSecond, Weight: found.Weight,
		}
		return err
	},
	Update: func(ctx context.Context, s api.Session, m, _ qos) error { return setTerms(ctx, s, m) },
	Delete: func(ctx context.Context, s api.Session, m qos) error {
		return setTerms(ctx, s, qos{ID: m.ID, Weight: usualWeight})
	},
}

func (m qos) terms() api.InterfaceChange {
	return api.InterfaceChange{GuaranteeBytesPerSecond: &m.Guarantee, LimitBytesPerSecond: m.Limit, Weight: &m.Weight}
}

func setTerms(ctx context.Context, s api.Session, m qos) error {
	owner, name, _ := strings.Cut(m.ID, ":")
	return api.Done(s.UpdateInterface(ctx, owner, name, nil, m.terms()))
}
