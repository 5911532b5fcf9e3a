package provider

import (
	"cmp"
	"context"

	"falsework/terraform/internal/api"
	. "falsework/terraform/internal/lifecycle"
)

type branchACL struct {
	ID      string `tfsdk:"id"`
	Project string `tfsdk:"project"`
	Branch  string `tfsdk:"branch"`
	Grants  grants `tfsdk:"grants"`
}

var branchACLKind = Kind[branchACL]{
	Name:     "branch_acl",
	Doc:      "Who may use a branch. Destroying this leaves the ACL as it is.",
	ImportID: "[PROJECT/]BRANCH",
	Attributes: Attributes{
		"id":      {Type: Text, Is: Computed, Doc: "The branch's id."},
		"project": projectAttribute,
		"branch":  aclBranchAttribute,
		"grants":  grantsAttribute("n (read the newest version), w (write), o (read old versions) and c (change the ACL and the settings)"),
	},
	Create: func(ctx context.Context, s api.Session, m *branchACL) error {
		// By the reference as it was given, which the API does not let fall through to another project.
		err := setBranchACL(ctx, s, m.Branch, m.Grants)
		if err == nil {
			m.ID, err = branchID(ctx, s, m.Branch)
		}
		return err
	},
	Read: func(ctx context.Context, s api.Session, m *branchACL) error {
		owner, err := api.Reply[api.BranchOut](s.ShowBranch(ctx, m.ID, nil))
		if err != nil {
			return err
		}
		found, err := api.Reply[api.BranchAclOut](s.ShowBranchAcl(ctx, owner.Id, nil))
		*m = branchACL{owner.Id, cmp.Or(m.Project, owner.Project), owner.Id, grantsOf(found.Acl)}
		return err
	},
	Update: func(ctx context.Context, s api.Session, m, _ branchACL) error {
		return setBranchACL(ctx, s, m.ID, m.Grants)
	},
	Delete: func(context.Context, api.Session, branchACL) error { return nil },
}

func setBranchACL(ctx context.Context, s api.Session, branch string, all grants) error {
	return api.Done(s.SetBranchAcl(ctx, branch, nil, api.BranchAclIn{Acl: listed[api.BranchGrant](all)}))
}
