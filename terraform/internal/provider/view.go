package provider

import (
	"cmp"
	"context"
	"reflect"

	"falsework/terraform/internal/api"
	. "falsework/terraform/internal/lifecycle"
	"falsework/terraform/internal/spelling"
)

type view struct {
	ID          string       `tfsdk:"id"`
	Project     string       `tfsdk:"project"`
	Name        string       `tfsdk:"name"`
	Description string       `tfsdk:"description"`
	Attachments []attachment `tfsdk:"attachments"`
}

type attachment struct {
	At     string  `tfsdk:"at"`
	Branch *string `tfsdk:"branch"`
	Path   *string `tfsdk:"path"`
	Mode   string  `tfsdk:"mode"`
}

var viewKind = Kind[view]{
	Name:     "view",
	Doc:      "One name space made of branches, or of parts of them. Its mounts follow a change. Destroying it leaves the branches.",
	ImportID: byProjectName,
	Attributes: Attributes{
		"id":          idAttribute,
		"project":     projectAttribute,
		"name":        nameAttribute,
		"description": descriptionAttribute,
		"attachments": {Is: Required, Doc: "All that it is made of.", Fields: Attributes{
			"at":     {Type: Text, Is: Required, Doc: "Where it appears in the view."},
			"mode":   {Type: Text, Is: Required, OneOf: []string{"read-only", "read-write", "non-persistent", "volatile"}, Doc: "What becomes of writes."},
			"branch": {Type: Text, Is: Optional, Resolve: branchID, Doc: "By name or id; else an empty directory, which must be non-persistent or volatile."},
			"path":   {Type: Text, Is: Optional, Spelling: spelling.Path, Doc: "The directory or the single file in the branch; else its root."},
		}},
	},
	Create: func(ctx context.Context, s api.Session, m *view) (err error) {
		m.ID, err = idOf(api.Reply[identified](s.CreateView(ctx, nil, api.ViewIn{
			Name: m.Name, Description: &m.Description, Attachments: converted(m.Attachments, attachment.wish),
		})))
		return err
	},
	Read: func(ctx context.Context, s api.Session, m *view) error {
		found, err := api.Reply[api.ViewOut](s.ShowView(ctx, m.ID, nil))
		*m = view{found.Id, cmp.Or(m.Project, found.Project), found.Name, found.Description, converted(found.Attachments, attachmentOf)}
		return err
	},
	Update: func(ctx context.Context, s api.Session, m, prior view) error {
		change := api.ViewChange{Name: &m.Name, Description: &m.Description}
		// The API takes another order for a change, which a snapshot refuses.
		if !reflect.DeepEqual(m.Attachments, prior.Attachments) {
			change.Attachments = new(converted(m.Attachments, attachment.wish))
		}
		return api.Done(s.UpdateView(ctx, m.ID, nil, change))
	},
	Delete: func(ctx context.Context, s api.Session, m view) error {
		return api.Done(s.DeleteView(ctx, m.ID, nil))
	},
}

func (a attachment) wish() api.ViewAttachmentIn {
	return api.ViewAttachmentIn{At: a.At, Branch: a.Branch, Path: a.Path, Mode: api.AttachmentMode(a.Mode)}
}

func attachmentOf(found api.ViewAttachmentOut) attachment {
	return attachment{found.At, found.BranchId, &found.Path, string(found.Mode)}
}
