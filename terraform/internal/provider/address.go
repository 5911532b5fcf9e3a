package provider

import (
	"cmp"
	"context"

	"falsework/terraform/internal/api"
	. "falsework/terraform/internal/lifecycle"
	"falsework/terraform/internal/spelling"
)

type address struct {
	ID      string  `tfsdk:"id"`
	Project string  `tfsdk:"project"`
	Name    *string `tfsdk:"name"`
	Network *string `tfsdk:"network"`
	Address *string `tfsdk:"address"`
	Version *int64  `tfsdk:"version"`
	Virtual bool    `tfsdk:"virtual"`
	Subnet  string  `tfsdk:"subnet"`
}

var addressKind = Kind[address]{
	Name:     "address",
	Doc:      "An address that outlives the instances whose `reserved_addresses` name it, or a virtual IP.",
	ImportID: byProjectName,
	Attributes: Attributes{
		"id":      idAttribute,
		"project": projectAttribute,
		"name":    {Type: Text, Is: Optional | Computed, Doc: "Its name."},
		"network": {Type: Text, Is: Optional | Computed | Fixed | Renamable, Resolve: networkID, Doc: "Its network, by name or id; else the default one."},
		"address": {Type: Text, Is: Optional | Computed | Fixed, Spelling: spelling.IP, Doc: "The address; else the next free one."},
		"version": {Type: Number, Is: Optional | Computed | Fixed, Doc: "The IP version, 4 or 6."},
		"virtual": {Type: Flag, Is: Fixed, Default: false, Doc: "A virtual IP is given to no instance. Guests move it among themselves."},
		"subnet":  {Type: Text, Is: Computed, Doc: "The CIDR of its subnet."},
	},
	Create: func(ctx context.Context, s api.Session, m *address) (err error) {
		m.ID, err = idOf(api.Reply[identified](s.CreateAddress(ctx, nil, api.AddressIn{
			Name: m.Name, Network: m.Network, Address: m.Address, Version: (*api.AddressInVersion)(m.Version), Virtual: &m.Virtual,
		})))
		return err
	},
	Read: func(ctx context.Context, s api.Session, m *address) error {
		found, err := api.Reply[api.AddressOut](s.ShowAddress(ctx, m.ID, nil))
		*m = address{
			ID: found.Id, Project: cmp.Or(m.Project, found.Project), Name: &found.Name, Network: cmp.Or(m.Network, &found.Network),
			Address: &found.Address, Version: new(int64(found.Version)), Virtual: found.Kind == api.AddressKindVirtual, Subnet: found.Subnet,
		}
		return err
	},
	Update: func(ctx context.Context, s api.Session, m, prior address) error {
		if *m.Name == *prior.Name {
			return nil
		}
		return api.Done(s.UpdateAddress(ctx, m.ID, nil, api.AddressChange{Name: m.Name}))
	},
	Delete: func(ctx context.Context, s api.Session, m address) error {
		return api.Done(s.DeleteAddress(ctx, m.ID, nil))
	},
}
