package provider

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/types"

	"falsework/terraform/internal/api"
	. "falsework/terraform/internal/lifecycle"
	"falsework/terraform/internal/spelling"
)

// grants are an ACL: each principal's rights.
type grants map[string]string

var aclBranchAttribute = Attribute{Type: Text, Is: Required | Fixed | Renamable, Resolve: branchID, Doc: "The branch, by name or id."}

func grantsAttribute(letters string) Attribute {
	return Attribute{
		Type: types.MapType{ElemType: Text}, Is: Required, Resolve: resolveGrant,
		Doc: "The whole ACL: for each `user:NAME`, `project:NAME` or `everyone`, some of " + letters + ".",
	}
}

// resolveGrant takes either half of a grant.
func resolveGrant(ctx context.Context, s api.Session, text string) (string, error) {
	if project, found := strings.CutPrefix(text, "project:"); found {
		return projectID(ctx, s, project)
	}
	if strings.HasPrefix(text, "user:") {
		return strings.ToLower(text), nil
	}
	return spelling.Letters(text), nil
}

func grantsOf(acl []api.GrantOut) grants {
	found := grants{}
	for _, each := range acl {
		found[each.Principal] = each.Rights
	}
	return found
}

func listed[Grant api.BranchGrant | api.FileGrant](all grants) []Grant {
	return converted(slices.Sorted(maps.Keys(all)), func(principal string) Grant {
		return Grant(api.GrantOut{Principal: principal, Rights: all[principal]})
	})
}
