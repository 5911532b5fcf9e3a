package provider

import (
	"cmp"
	"context"

	"github.com/hashicorp/terraform-plugin-framework/types"

	"falsework/terraform/internal/api"
	. "falsework/terraform/internal/lifecycle"
)

type quota struct {
	ID      string            `tfsdk:"id"`
	Project string            `tfsdk:"project"`
	Limits  map[string]*int64 `tfsdk:"limits"`
}

var quotaKind = Kind[quota]{
	Name:     "quota",
	Doc:      "A project's limits. For operators. A limit that is no longer named, or whose resource is destroyed, stays as it is.",
	ImportID: "PROJECT",
	Attributes: Attributes{
		"id":      {Type: Text, Is: Computed, Doc: "The project."},
		"project": {Type: Text, Is: Required | Fixed, Resolve: projectID, Doc: "The project, by name or id."},
		"limits":  {Type: types.MapType{ElemType: Number}, Is: Required, Doc: "Each limit by its quota's name, such as `instances`. Null is no limit."},
	},
	Create: func(ctx context.Context, s api.Session, m *quota) error {
		err := setLimits(ctx, s, *m, *m)
		if err == nil {
			m.ID = m.Project
		}
		return err
	},
	Read: func(ctx context.Context, s api.Session, m *quota) error {
		found, err := api.Reply[api.QuotasOut](s.In("").ShowQuotas(ctx, m.ID, nil))
		limits := map[string]*int64{}
		for _, each := range found.Quotas {
			if _, managed := m.Limits[each.Name]; managed || m.Limits == nil {
				limits[each.Name] = each.Limit
			}
		}
		m.Project, m.Limits = cmp.Or(m.Project, m.ID), limits
		return err
	},
	Update: setLimits,
	Delete: func(context.Context, api.Session, quota) error { return nil },
}

func setLimits(ctx context.Context, s api.Session, m, _ quota) error {
	return api.Done(s.In("").UpdateQuotas(ctx, m.Project, nil, api.QuotasChange{Limits: m.Limits}))
}
