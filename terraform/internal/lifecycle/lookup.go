package lifecycle

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"falsework/terraform/internal/api"
)

// DataSource looks one resource of the kind up by name, and gives all that the API tells of it.
func (k Kind[M]) DataSource() datasource.DataSource { return &lookup[M]{Kind: k} }

type lookup[M any] struct {
	Kind[M]
	session api.Session
}

func (d *lookup[M]) Metadata(_ context.Context, request datasource.MetadataRequest, response *datasource.MetadataResponse) {
	response.TypeName = request.ProviderTypeName + "_" + d.Name
}

func (d *lookup[M]) Schema(_ context.Context, _ datasource.SchemaRequest, response *datasource.SchemaResponse) {
	attributes := map[string]schema.Attribute{}
	for name, attribute := range d.Attributes {
		if !attribute.has(Unreadable) {
			attributes[name] = attribute.output()
		}
	}
	attributes["name"] = schema.StringAttribute{Required: true, MarkdownDescription: "The name or id to look up."}
	if d.Attributes.haveProject() {
		attributes["project"] = schema.StringAttribute{Optional: true, Computed: true, MarkdownDescription: "The project to look in; else the provider's."}
	}
	response.Schema = schema.Schema{MarkdownDescription: "Looks one up by name. It is an error if there is none.", Attributes: attributes}
}

func (d *lookup[M]) Configure(_ context.Context, request datasource.ConfigureRequest, _ *datasource.ConfigureResponse) {
	d.session, _ = request.ProviderData.(api.Session)
}

func (d *lookup[M]) Read(ctx context.Context, request datasource.ReadRequest, response *datasource.ReadResponse) {
	config := valuesOf(request.Config.Raw)
	found, err := d.observe(ctx, d.Attributes.homeSession(d.session, config), values{"id": config["name"]})
	if err != nil {
		d.report(&response.Diagnostics, "look up", err)
		return
	}
	for name, value := range config {
		if !value.IsNull() {
			found[name] = value
		}
	}
	response.State.Raw = found.object(request.Config.Raw.Type())
}

func (a Attribute) output() schema.Attribute {
	switch typed := a.schema().GetType().(type) {
	case types.ListType:
		return schema.ListAttribute{ElementType: typed.ElemType, MarkdownDescription: a.Doc, Computed: true}
	case types.SetType:
		return schema.SetAttribute{ElementType: typed.ElemType, MarkdownDescription: a.Doc, Computed: true}
	}
	switch a.Type {
	case Number:
		return schema.Int64Attribute{MarkdownDescription: a.Doc, Computed: true}
	case Fraction:
		return schema.Float64Attribute{MarkdownDescription: a.Doc, Computed: true}
	case Flag:
		return schema.BoolAttribute{MarkdownDescription: a.Doc, Computed: true}
	}
	return schema.StringAttribute{MarkdownDescription: a.Doc, Computed: true, Sensitive: a.has(Sensitive)}
}
