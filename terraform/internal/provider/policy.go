package provider

import (
	"cmp"
	"context"
	"strings"

	"falsework/terraform/internal/api"
	. "falsework/terraform/internal/lifecycle"
)

type policy struct {
	ID          string        `tfsdk:"id"`
	Project     string        `tfsdk:"project"`
	Name        string        `tfsdk:"name"`
	Description string        `tfsdk:"description"`
	Boots       []trustedBoot `tfsdk:"boots"`
	Labels      []labelRule   `tfsdk:"labels"`
}

type trustedBoot struct {
	Measurement string  `tfsdk:"measurement"`
	Level       int64   `tfsdk:"level"`
	Description *string `tfsdk:"description"`
}

type labelRule struct {
	Label string `tfsdk:"label"`
	Read  *int64 `tfsdk:"read"`
	Write *int64 `tfsdk:"write"`
}

var policyKind = Kind[policy]{
	Name:     "policy",
	Doc:      "Which boots may read and write which labelled files, through the file services that have it. A client that loses trust loses its open files. For the project's admins.",
	ImportID: byProjectName,
	Attributes: Attributes{
		"id":          idAttribute,
		"project":     projectAttribute,
		"name":        nameAttribute,
		"description": descriptionAttribute,
		"boots": {Default: Empty{}, Doc: "All that it trusts. Any other has level 0.", Fields: Attributes{
			"measurement": {Type: Text, Is: Required, Doc: "A booted VM's `measurement`."},
			"level":       {Type: Number, Is: Required, Doc: "From 0 to 9."},
			"description": {Type: Text, Is: Optional, Spelling: strings.TrimSpace, Doc: "Free text."},
		}},
		"labels": {Default: Empty{}, Doc: "All that it opens. Any other is closed.", Fields: Attributes{
			"label": {Type: Text, Is: Required, Doc: "As files have it."},
			"read":  {Type: Number, Is: Optional, Doc: "The least level that may read; else nobody may."},
			"write": {Type: Number, Is: Optional, Doc: "The least level that may write; else nobody may."},
		}},
	},
	Create: func(ctx context.Context, s api.Session, m *policy) (err error) {
		boots, labels := m.rules()
		m.ID, err = idOf(api.Reply[identified](s.CreatePolicy(ctx, nil, api.PolicyIn{
			Name: m.Name, Description: &m.Description, Boots: &boots, Labels: &labels,
		})))
		return err
	},
	Read: func(ctx context.Context, s api.Session, m *policy) error {
		found, err := api.Reply[api.PolicyOut](s.ShowPolicy(ctx, m.ID, nil))
		*m = policy{
			ID: found.Id, Project: cmp.Or(m.Project, found.Project), Name: found.Name, Description: found.Description,
			Boots: converted(found.Boots, func(each api.TrustedBoot) trustedBoot {
				return trustedBoot{each.Measurement, each.Level, unlessEmpty(valueOf(each.Description))}
			}),
			Labels: converted(found.Labels, func(each api.LabelRule) labelRule { return labelRule(each) }),
		}
		return err
	},
	Update: func(ctx context.Context, s api.Session, m, _ policy) error {
		boots, labels := m.rules()
		return api.Done(s.UpdatePolicy(ctx, m.ID, nil, api.PolicyChange{
			Name: &m.Name, Description: &m.Description, Boots: &boots, Labels: &labels,
		}))
	},
	Delete: func(ctx context.Context, s api.Session, m policy) error {
		return api.Done(s.DeletePolicy(ctx, m.ID, nil))
	},
}

func (m policy) rules() ([]api.TrustedBoot, []api.LabelRule) {
	boots := converted(m.Boots, func(each trustedBoot) api.TrustedBoot {
		return api.TrustedBoot{Measurement: each.Measurement, Level: each.Level, Description: each.Description}
	})
	return boots, converted(m.Labels, func(each labelRule) api.LabelRule { return api.LabelRule(each) })
}
