package provider

import (
	"cmp"
	"context"
	"strings"
	"time"

	"falsework/terraform/internal/api"
	. "falsework/terraform/internal/lifecycle"
)

const usualTokenSeconds = 90 * 24 * 60 * 60

type token struct {
	ID        string  `tfsdk:"id"`
	Project   *string `tfsdk:"project"`
	Name      *string `tfsdk:"name"`
	Role      string  `tfsdk:"role"`
	User      *string `tfsdk:"user"`
	Seconds   *int64  `tfsdk:"expires_in_seconds"`
	ExpiresAt *string `tfsdk:"expires_at"`
	Token     *string `tfsdk:"token"`
}

var tokenKind = Kind[token]{
	Name:     "token",
	Doc:      "An API token. One that has expired is planned anew.",
	ImportID: byProjectName,
	Attributes: Attributes{
		"id":                 idAttribute,
		"project":            projectAttribute,
		"name":               {Type: Text, Is: Optional | Computed | Fixed, Doc: "Its name."},
		"role":               {Type: Text, Is: Required | Fixed, OneOf: []string{"viewer", "member", "admin", "operator"}, Doc: "What it may do."},
		"user":               {Type: Text, Is: Optional | Computed | Fixed, Spelling: strings.ToLower, Doc: "Whose it is; else the caller's. For operators."},
		"expires_in_seconds": {Type: Number, Is: Optional | Fixed | Unreadable, Doc: "Its lifetime; else 90 days. With 0, it lasts as long as the provider's own token."},
		"expires_at":         {Type: Text, Is: Computed, Doc: "When it ends, in the form of RFC 3339."},
		"token":              {Type: Text, Is: Computed | Sensitive | Unreadable, Doc: "The secret. An imported token has none."},
	},
	Create: func(ctx context.Context, s api.Session, m *token) error {
		wish := api.TokenIn{Name: m.Name, Role: api.Role(m.Role), User: m.User}
		if seconds := cmp.Or(m.Seconds, new(int64(usualTokenSeconds))); *seconds != 0 {
			wish.ExpiresInSeconds = seconds
		}
		made, err := api.Reply[api.TokenWithSecret](s.CreateToken(ctx, nil, wish))
		m.ID, m.Token = made.Id, &made.Token
		return err
	},
	Read: func(ctx context.Context, s api.Session, m *token) error {
		if m.Role == string(api.RoleOperator) {
			s = s.In("")
		}
		found, err := api.Reply[api.TokenOut](s.ShowToken(ctx, m.ID, nil))
		m.ID, m.Project, m.Name = found.Id, cmp.Or(m.Project, found.Project), &found.Name
		m.Role, m.User = string(found.Role), &found.User
		if found.ExpiresAt != nil {
			m.ExpiresAt = new(found.ExpiresAt.UTC().Format(time.RFC3339))
		}
		return err
	},
	Plan: func(_ context.Context, _ api.Session, change *Change[token]) error {
		if end := change.Prior.ExpiresAt; end != nil && *end <= time.Now().UTC().Format(time.RFC3339) {
			change.Recompute("expires_at")
			change.Replace("expires_at")
		}
		return nil
	},
	Delete: func(ctx context.Context, s api.Session, m token) error {
		return api.Done(s.In("").RevokeToken(ctx, m.ID, nil))
	},
}
