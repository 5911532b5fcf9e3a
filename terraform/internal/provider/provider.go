// Package provider has one file for each type of resource.
package provider

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"falsework/terraform/internal/api"
)

const greetingTimeout = time.Minute

// New returns the provider.
func New() provider.Provider { return falsework{} }

type falsework struct{}

type settings struct {
	URL     types.String `tfsdk:"url"`
	Token   types.String `tfsdk:"token"`
	Project types.String `tfsdk:"project"`
	CAFile  types.String `tfsdk:"ca_file"`
}

func (falsework) Metadata(_ context.Context, _ provider.MetadataRequest, response *provider.MetadataResponse) {
	response.TypeName = "falsework"
}

func (falsework) Schema(_ context.Context, _ provider.SchemaRequest, response *provider.SchemaResponse) {
	response.Schema = schema.Schema{
		MarkdownDescription: "Manages Falsework, a cloud control plane for bare metal.",
		Attributes: map[string]schema.Attribute{
			"url":     schema.StringAttribute{Optional: true, MarkdownDescription: "The API's address; else `FALSEWORK_URL`."},
			"token":   schema.StringAttribute{Optional: true, Sensitive: true, MarkdownDescription: "An API token; else `FALSEWORK_TOKEN`."},
			"project": schema.StringAttribute{Optional: true, MarkdownDescription: "The project of new resources that name none; else `FALSEWORK_PROJECT`, else the token's, else `default`."},
			"ca_file": schema.StringAttribute{Optional: true, MarkdownDescription: "A private CA's certificates in PEM form; else `FALSEWORK_CA_FILE`."},
		},
	}
}

func (falsework) Configure(ctx context.Context, request provider.ConfigureRequest, response *provider.ConfigureResponse) {
	var given settings
	if response.Diagnostics.Append(request.Config.Get(ctx, &given)...); response.Diagnostics.HasError() {
		return
	}
	if !request.Config.Raw.IsFullyKnown() {
		response.Diagnostics.AddError("The provider's settings are not known yet", "Apply what they depend on first, with -target.")
		return
	}
	session, err := given.connect(ctx)
	if err != nil {
		response.Diagnostics.AddError("Cannot use the Falsework API", err.Error())
		return
	}
	response.ResourceData, response.DataSourceData = session, session
}

func (s settings) connect(ctx context.Context) (api.Session, error) {
	setting := func(value types.String, variable string) string {
		return strings.TrimSpace(cmp.Or(value.ValueString(), os.Getenv("FALSEWORK_"+variable)))
	}
	url, token := setting(s.URL, "URL"), setting(s.Token, "TOKEN")
	if url == "" || token == "" {
		return api.Session{}, errors.New("set FALSEWORK_URL and FALSEWORK_TOKEN, or the provider's url and token")
	}
	session, err := api.Connect(url, token, setting(s.CAFile, "CA_FILE"))
	if err != nil {
		return session, err
	}
	// Under a wrong URL every resource would seem to have been deleted.
	ctx, cancel := context.WithTimeout(ctx, greetingTimeout)
	defer cancel()
	caller, err := api.Reply[api.CallerOut](session.ShowCaller(ctx, nil))
	session.Operator = caller.Operator
	return session.In(setting(s.Project, "PROJECT")), err
}

func (falsework) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{
		addressKind.Resource, approvalKind.Resource, branchKind.Resource, branchACLKind.Resource, fileACLKind.Resource,
		flavorKind.Resource, hostKind.Resource, imageKind.Resource, instanceKind.Resource, membershipKind.Resource,
		mountKind.Resource, networkKind.Resource, nodeKind.Resource, policyKind.Resource, projectKind.Resource,
		qosKind.Resource, quotaKind.Resource, serviceKind.Resource, snapshotKind.Resource, sshKeyKind.Resource,
		tokenKind.Resource, viewKind.Resource,
	}
}

func (falsework) DataSources(context.Context) []func() datasource.DataSource {
	return []func() datasource.DataSource{
		addressKind.DataSource, branchKind.DataSource, flavorKind.DataSource, hostKind.DataSource, imageKind.DataSource,
		instanceKind.DataSource, mountKind.DataSource, networkKind.DataSource, nodeKind.DataSource, policyKind.DataSource,
		projectKind.DataSource, qosKind.DataSource, serviceKind.DataSource, snapshotKind.DataSource, sshKeyKind.DataSource,
		viewKind.DataSource,
	}
}
