package provider

import (
	"cmp"
	"context"
	"strings"

	"falsework/terraform/internal/api"
	. "falsework/terraform/internal/lifecycle"
)

type membership struct {
	ID      string `tfsdk:"id"`
	Project string `tfsdk:"project"`
	User    string `tfsdk:"user"`
	Role    string `tfsdk:"role"`
}

var membershipKind = Kind[membership]{
	Name:     "membership",
	Doc:      "A user's role in a project. For the project's admins.",
	ImportID: "[PROJECT/]USER",
	Attributes: Attributes{
		"id":      {Type: Text, Is: Computed, Doc: "The user's name."},
		"project": projectAttribute,
		"user":    {Type: Text, Is: Required | Fixed, Spelling: strings.ToLower, Doc: "The name of a user who exists."},
		"role":    {Type: Text, Is: Required, OneOf: []string{"viewer", "member", "admin"}, Doc: "What the user may do."},
	},
	Create: func(ctx context.Context, s api.Session, m *membership) error {
		err := setRole(ctx, s, *m, *m)
		if err == nil {
			m.ID = m.User
		}
		return err
	},
	Read: func(ctx context.Context, s api.Session, m *membership) error {
		home, err := s.Home(ctx)
		if err != nil {
			return err
		}
		found, err := api.Reply[api.MemberOut](s.In("").ShowMember(ctx, home, m.ID, nil))
		*m = membership{m.ID, cmp.Or(m.Project, found.Project), found.User, string(found.Role)}
		return err
	},
	Update: setRole,
	Delete: func(ctx context.Context, s api.Session, m membership) error {
		return api.Done(s.In("").RemoveMember(ctx, m.Project, m.ID, nil))
	},
}

func setRole(ctx context.Context, s api.Session, m, _ membership) error {
	home, err := s.Home(ctx)
	if err != nil {
		return err
	}
	return api.Done(s.In("").SetMember(ctx, home, m.User, nil, api.MemberIn{Role: api.MemberInRole(m.Role)}))
}
