package provider

import (
	"cmp"
	"context"
	"strings"

	"falsework/terraform/internal/api"
	. "falsework/terraform/internal/lifecycle"
)

type fileACL struct {
	ID      string `tfsdk:"id"`
	Project string `tfsdk:"project"`
	Branch  string `tfsdk:"branch"`
	Path    string `tfsdk:"path"`
	Grants  grants `tfsdk:"grants"`
}

var fileACLKind = Kind[fileACL]{
	Name:     "file_acl",
	Doc:      "The ACL of a file or a directory in a branch. Each change adds a version. Destroying this leaves the file to the directories above it, which may open it.",
	ImportID: "[PROJECT/]BRANCH:PATH",
	Attributes: Attributes{
		"id":      {Type: Text, Is: Computed, Doc: "The branch's id, a colon, and the path."},
		"project": projectAttribute,
		"branch":  aclBranchAttribute,
		"path":    {Type: Text, Is: Required | Fixed, Doc: "A path that exists."},
		"grants":  grantsAttribute("r (read), w (write) and c (change the ACL). Without c, the provider's user can change it no more"),
	},
	Create: func(ctx context.Context, s api.Session, m *fileACL) error {
		if err := setFileACL(ctx, s, m.Branch, m.Path, m.Grants); err != nil {
			return err
		}
		id, err := branchID(ctx, s, m.Branch)
		if err == nil {
			m.ID = id + ":" + m.Path
		}
		return err
	},
	Read: func(ctx context.Context, s api.Session, m *fileACL) error {
		reference, path, _ := strings.Cut(m.ID, ":")
		owner, err := api.Reply[api.BranchOut](s.ShowBranch(ctx, reference, nil))
		if err != nil {
			return err
		}
		found, err := api.Reply[api.FileAclOut](s.ShowFileAcl(ctx, owner.Id, &api.ShowFileAclParams{Path: path}))
		if err == nil && found.Acl == nil {
			return api.Missing(path + " has no ACL of its own.")
		}
		*m = fileACL{owner.Id + ":" + path, cmp.Or(m.Project, owner.Project), owner.Id, path, grantsOf(valueOf(found.Acl))}
		return goneWithItsFile(err)
	},
	Update: func(ctx context.Context, s api.Session, m, _ fileACL) error {
		id, _, _ := strings.Cut(m.ID, ":")
		return setFileACL(ctx, s, id, m.Path, m.Grants)
	},
	Delete: func(ctx context.Context, s api.Session, m fileACL) error {
		id, _, _ := strings.Cut(m.ID, ":")
		return goneWithItsFile(api.Done(s.SetFileAcl(ctx, id, &api.SetFileAclParams{Path: m.Path}, api.FileAclIn{})))
	},
}

func goneWithItsFile(err error) error {
	if api.HasCode(err, "no-such-file") {
		return api.Missing(err.Error())
	}
	return err
}

func setFileACL(ctx context.Context, s api.Session, branch, path string, all grants) error {
	return api.Done(s.SetFileAcl(ctx, branch, &api.SetFileAclParams{Path: path}, api.FileAclIn{Acl: new(listed[api.FileGrant](all))}))
}
