package provider

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"falsework/terraform/internal/api"
	. "falsework/terraform/internal/lifecycle"
)

type branch struct {
	ID            string  `tfsdk:"id"`
	Project       string  `tfsdk:"project"`
	Name          string  `tfsdk:"name"`
	Description   string  `tfsdk:"description"`
	Kind          string  `tfsdk:"kind"`
	Source        *string `tfsdk:"source"`
	At            *string `tfsdk:"at"`
	KeepVersions  *int64  `tfsdk:"keep_versions"`
	KeepDays      *int64  `tfsdk:"keep_days"`
	SourceID      *string `tfsdk:"source_id"`
	SourceVersion *int64  `tfsdk:"source_version"`
	Version       int64   `tfsdk:"version"`
}

var branchKind = Kind[branch]{
	Name:     "branch",
	Doc:      "A tree of files with its history: empty, or a fork or a snapshot of another. Destroying or replacing it loses every version.",
	ImportID: byProjectName,
	Attributes: Attributes{
		"id":          idAttribute,
		"project":     projectAttribute,
		"name":        nameAttribute,
		"description": descriptionAttribute,
		"kind": {
			Type: Text, Is: Optional | Computed | Fixed, OneOf: []string{"shared", "private", "snapshot", "unversioned"},
			Doc: "Else `private` with a `source`, and `shared` without.",
		},
		"source":         {Type: Text, Is: Optional | Unreadable, Doc: "The branch to fork, by name or id. It counts only at creation."},
		"at":             {Type: Text, Is: Optional | Unreadable, Doc: "The source's version, by number or time; else its newest. It counts only at creation."},
		"keep_versions":  {Type: Number, Is: Optional, Doc: "Keeps this many of the newest versions. With neither this nor `keep_days`, all stay."},
		"keep_days":      {Type: Number, Is: Optional, Doc: "Keeps each version that was the newest within this many days."},
		"source_id":      {Type: Text, Is: Computed, Doc: "The branch that it was made from, while that exists."},
		"source_version": {Type: Number, Is: Computed, Doc: "The version that it was made from."},
		"version":        {Type: Number, Is: Computed, Doc: "Its newest version."},
	},
	Create: func(ctx context.Context, s api.Session, m *branch) (err error) {
		switch {
		case m.Source != nil:
			m.ID, err = idOf(api.Reply[identified](s.ForkBranch(ctx, *m.Source, nil, api.BranchForkIn{
				Name: m.Name, Description: &m.Description, Kind: (*api.BranchForkInKind)(unlessEmpty(m.Kind)), At: m.At, Retention: m.retention(),
			})))
		case m.At != nil || m.Kind == string(api.BranchKindSnapshot):
			err = errors.New("a snapshot, or a branch with at, needs a source")
		default:
			m.ID, err = idOf(api.Reply[identified](s.CreateBranch(ctx, nil, api.BranchIn{
				Name: m.Name, Description: &m.Description, Kind: (*api.BranchInKind)(unlessEmpty(m.Kind)), Retention: m.retention(),
			})))
		}
		return err
	},
	Read: func(ctx context.Context, s api.Session, m *branch) error {
		found, err := api.Reply[api.BranchOut](s.ShowBranch(ctx, m.ID, nil))
		*m = branch{
			ID: found.Id, Project: cmp.Or(m.Project, found.Project), Name: found.Name, Description: found.Description, Kind: string(found.Kind),
			Source: m.Source, At: m.At, KeepVersions: found.Retention.KeepVersions, KeepDays: found.Retention.KeepDays,
			SourceID: found.SourceId, SourceVersion: found.SourceVersion, Version: found.Version,
		}
		return err
	},
	// A fork holds its own work, which must outlast its source being renamed, deleted or made anew.
	Plan: func(_ context.Context, _ api.Session, change *Change[branch]) error {
		if differing := change.Differing("source", "at"); len(differing) != 0 {
			change.Warn("The branch keeps its files",
				"The new "+strings.Join(differing, " and ")+" is only recorded. To lose the branch and fork it anew, use -replace.")
		}
		return nil
	},
	Update: func(ctx context.Context, s api.Session, m, _ branch) error {
		return api.Done(s.UpdateBranch(ctx, m.ID, nil, api.BranchChange{Name: &m.Name, Description: &m.Description, Retention: m.retention()}))
	},
	Delete: func(ctx context.Context, s api.Session, m branch) error {
		return api.Done(s.DeleteBranch(ctx, m.ID, nil))
	},
}

func (m branch) retention() *api.RetentionRule {
	return &api.RetentionRule{KeepVersions: m.KeepVersions, KeepDays: m.KeepDays}
}
