package provider

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/path"

	"falsework/terraform/internal/api"
	. "falsework/terraform/internal/lifecycle"
)

type image struct {
	ID          string   `tfsdk:"id"`
	Project     string   `tfsdk:"project"`
	Name        string   `tfsdk:"name"`
	File        *string  `tfsdk:"file"`
	URL         *string  `tfsdk:"url"`
	Checksum    *string  `tfsdk:"checksum"`
	Description string   `tfsdk:"description"`
	Public      bool     `tfsdk:"public"`
	SharedWith  []string `tfsdk:"shared_with"`
	Version     int64    `tfsdk:"version"`
	Reference   string   `tfsdk:"reference"`
	Root        string   `tfsdk:"root"`
	SizeBytes   int64    `tfsdk:"size_bytes"`
	Streamable  bool     `tfsdk:"streamable"`
}

var digestPattern = regexp.MustCompile(`^(\w+:)?[[:xdigit:]]+$`)

var imageKind = Kind[image]{
	Name:     "image",
	Doc:      "A disk image. A new `file`, `url` or `checksum` is imported as its next version, unless `checksum` is a digest that stays the same. Destroying it deletes every version.",
	ImportID: byProjectName,
	Timeout:  time.Hour,
	Attributes: Attributes{
		"id":          idAttribute,
		"project":     projectAttribute,
		"name":        nameAttribute,
		"file":        {Type: Text, Is: Optional | Unreadable, Check: stringvalidator.ExactlyOneOf(path.MatchRoot("url")), Doc: "A local file to upload. To follow its content, set `checksum = filesha256(...)`."},
		"url":         {Type: Text, Is: Optional | Unreadable | Sensitive, Doc: "Or a URL for the control plane to download."},
		"checksum":    {Type: Text, Is: Optional | Unreadable, Doc: "A digest, or the text or URL of a checksum file."},
		"description": descriptionAttribute,
		"public":      {Type: Flag, Default: false, Doc: "Whether every project may use it. For operators."},
		"shared_with": {Type: TextSet, Default: Empty{}, Resolve: projectID, Doc: "The names of other projects that may use it."},
		"version":     {Type: Number, Is: Computed, Doc: "The number of its newest version."},
		"reference":   {Type: Text, Is: Computed, Doc: "`ID@VERSION`. An instance that has this as its `image` follows each new version."},
		"root":        {Type: Text, Is: Computed, Doc: "The hash of the newest version's content."},
		"size_bytes":  {Type: Number, Is: Computed, Doc: "The size of its disk."},
		"streamable":  {Type: Flag, Is: Computed, Doc: "Whether the VMM can stream it."},
	},
	Create: func(ctx context.Context, s api.Session, m *image) (err error) {
		if err := checkImageNameIsFree(ctx, s, m.Name); err != nil {
			return err
		}
		if m.ID, err = importVersion(ctx, s, *m); err != nil {
			return err
		}
		return describeImage(ctx, s, *m, image{})
	},
	Read: func(ctx context.Context, s api.Session, m *image) error {
		found, err := api.Reply[api.ImageOut](s.ShowImage(ctx, m.ID, nil))
		if m.Root != "" && m.Root != found.Root {
			// The newest version is no longer the source's, so the plan will import that again.
			m.File, m.URL = nil, nil
		}
		m.ID, m.Project, m.Name, m.Description = found.Id, cmp.Or(m.Project, found.Project), found.Name, found.Description
		m.Public, m.SharedWith = found.Visibility == api.VisibilityPublic, found.SharedWith
		m.Version, m.Reference = found.Version, fmt.Sprintf("%s@%d", found.Id, found.Version)
		m.Root, m.SizeBytes, m.Streamable = found.Root, found.SizeBytes, found.Streamable
		return err
	},
	Plan: func(_ context.Context, _ api.Session, change *Change[image]) error {
		prior := change.Prior
		hasOnlyMoved := len(change.Differing("checksum")) == 0 && cmp.Or(prior.File, prior.URL) != nil &&
			prior.Checksum != nil && digestPattern.MatchString(*prior.Checksum)
		if len(change.Differing("file", "url", "checksum")) != 0 && !hasOnlyMoved {
			change.Recompute("version", "reference", "root", "size_bytes", "streamable")
		}
		return nil
	},
	Update: func(ctx context.Context, s api.Session, m, prior image) error {
		err := describeImage(ctx, s, m, prior)
		if isNewVersion := m.Version == 0; err == nil && isNewVersion {
			_, err = importVersion(ctx, s, m)
		}
		return err
	},
	Delete: func(ctx context.Context, s api.Session, m image) error {
		return api.Done(s.DeleteImage(ctx, m.ID, nil))
	},
}

// checkImageNameIsFree keeps a create from adding to an image that a destroy would then delete whole.
func checkImageNameIsFree(ctx context.Context, s api.Session, name string) error {
	home, err := s.Home(ctx)
	if err != nil {
		return err
	}
	found, err := api.Reply[api.ImageOut](s.In(home).ShowImage(ctx, name, nil))
	if err == nil && (home == found.Project || home == found.ProjectId) {
		return &api.Refusal{Code: "already-exists", Detail: "The project already has an image named " + name + "."}
	}
	if api.IsGone(err) || api.HasCode(err, "ambiguous-name") {
		return nil
	}
	return err
}

// describeImage leaves sharing out unless it changes, since that needs a higher role.
func describeImage(ctx context.Context, s api.Session, m, prior image) error {
	change := api.ImageChange{Name: &m.Name, Description: &m.Description}
	if m.Public != prior.Public || !slices.Equal(m.SharedWith, prior.SharedWith) {
		change.SharedWith = &m.SharedWith
		if m.Public {
			change.Visibility = new(api.VisibilityPublic)
		}
	}
	return api.Done(s.UpdateImage(ctx, m.ID, nil, change))
}
