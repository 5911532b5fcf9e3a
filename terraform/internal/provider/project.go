package provider

import (
	"context"

	"falsework/terraform/internal/api"
	. "falsework/terraform/internal/lifecycle"
)

type project struct {
	ID          string `tfsdk:"id"`
	Name        string `tfsdk:"name"`
	Description string `tfsdk:"description"`
}

var projectKind = Kind[project]{
	Name:       "project",
	Doc:        "A project owns instances, images, networks and keys. For operators.",
	ImportID:   byName,
	Attributes: Attributes{"id": idAttribute, "name": fixedNameAttribute, "description": descriptionAttribute},
	Create: func(ctx context.Context, s api.Session, m *project) (err error) {
		m.ID, err = idOf(api.Reply[identified](s.CreateProject(ctx, nil, api.ProjectIn{Name: m.Name, Description: &m.Description})))
		return err
	},
	Read: func(ctx context.Context, s api.Session, m *project) error {
		found, err := api.Reply[api.ProjectOut](s.ShowProject(ctx, m.ID, nil))
		*m = project{found.Id, found.Name, found.Description}
		return err
	},
	Update: func(ctx context.Context, s api.Session, m, _ project) error {
		return api.Done(s.UpdateProject(ctx, m.ID, nil, api.ProjectChange{Description: &m.Description}))
	},
	Delete: func(ctx context.Context, s api.Session, m project) error {
		return api.Done(s.DeleteProject(ctx, m.ID, nil))
	},
}
