// Package lifecycle is what all resources do alike: plan, time out, import, keep what a failed
// create made, drop what has vanished. A resource is then a table of attributes and a few calls.
package lifecycle

import (
	"context"
	"fmt"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"falsework/terraform/internal/api"
)

// Trait is a set of facts about an attribute.
type Trait uint

const (
	Required Trait = 1 << iota
	Optional
	// Computed values come from the API. An update keeps them, unless they are Volatile.
	Computed
	Volatile
	// Fixed values cannot change in place, so a change replaces the resource.
	Fixed
	Sensitive
	// Unreadable values are never returned by the API. After an import, the configuration's are
	// taken to be true.
	Unreadable
	// Renamable values name things whose names can change, which must not look like a change of thing.
	Renamable
	// Blankable values mean the same when they are empty as when they are left out.
	Blankable
	// Founding values are needed to create the resource, but one that was imported may lack them.
	Founding
	// Ordered Fields make a list.
	Ordered
)

// The types of most attributes.
var (
	Text     attr.Type = types.StringType
	Number   attr.Type = types.Int64Type
	Fraction attr.Type = types.Float64Type
	Flag     attr.Type = types.BoolType
	TextList attr.Type = types.ListType{ElemType: Text}
	TextSet  attr.Type = types.SetType{ElemType: Text}
)

// Attribute describes one value of a resource.
type Attribute struct {
	Type attr.Type
	// Fields, in place of Type, makes it a set of objects.
	Fields Attributes
	Is     Trait
	Doc    string
	// Default makes it optional: a string, an int, a bool, or Empty.
	Default any
	OneOf   []string
	Check   validator.String
	// Two values are the same if their strings are, by Spelling or by Resolve. A field may have its own.
	Spelling func(string) string
	Resolve  Resolver
	// Instead names the attributes that can each stand in for this Founding one.
	Instead []string
}

// Attributes are keyed by name.
type Attributes map[string]Attribute

// Resolver gives the id of what a name or an id refers to.
type Resolver func(ctx context.Context, session api.Session, reference string) (string, error)

// Empty is the Default of a list or a set.
type Empty struct{}

func (a Attribute) has(traits Trait) bool { return a.Is&traits != 0 }

// description is Doc, and what the traits mean to a user.
func (a Attribute) description() string {
	text := a.Doc
	if a.OneOf != nil {
		text += " One of `" + strings.Join(a.OneOf, "`, `") + "`."
	}
	if a.Default != nil && a.Default != (Empty{}) && a.Default != "" {
		text += fmt.Sprintf(" By default `%v`.", a.Default)
	}
	if a.has(Fixed) {
		text += " A change replaces the resource."
	}
	return text
}

func (a Attribute) schema() schema.Attribute {
	doc, required, sensitive := a.description(), a.has(Required), a.has(Sensitive)
	optional, computed := a.has(Optional) || a.Default != nil, a.has(Computed) || a.Default != nil
	switch typed := a.Type.(type) {
	case nil:
		object := schema.NestedAttributeObject{Attributes: a.Fields.schema()}
		if a.has(Ordered) {
			return schema.ListNestedAttribute{NestedObject: object, MarkdownDescription: doc, Required: required, Optional: optional, Computed: computed}
		}
		return schema.SetNestedAttribute{NestedObject: object, MarkdownDescription: doc, Required: required, Optional: optional, Computed: computed}
	case types.ListType:
		return schema.ListAttribute{ElementType: typed.ElemType, MarkdownDescription: doc, Required: required, Optional: optional, Computed: computed}
	case types.SetType:
		return schema.SetAttribute{ElementType: typed.ElemType, MarkdownDescription: doc, Required: required, Optional: optional, Computed: computed}
	case types.MapType:
		return schema.MapAttribute{ElementType: typed.ElemType, MarkdownDescription: doc, Required: required, Optional: optional, Computed: computed}
	}
	switch a.Type {
	case Number:
		return schema.Int64Attribute{MarkdownDescription: doc, Required: required, Optional: optional, Computed: computed}
	case Fraction:
		return schema.Float64Attribute{MarkdownDescription: doc, Required: required, Optional: optional, Computed: computed}
	case Flag:
		return schema.BoolAttribute{MarkdownDescription: doc, Required: required, Optional: optional, Computed: computed}
	}
	var checks []validator.String
	if a.OneOf != nil {
		checks = append(checks, stringvalidator.OneOf(a.OneOf...))
	}
	if a.Check != nil {
		checks = append(checks, a.Check)
	}
	return schema.StringAttribute{Validators: checks, Sensitive: sensitive, MarkdownDescription: doc, Required: required, Optional: optional, Computed: computed}
}

func (all Attributes) schema() map[string]schema.Attribute {
	converted := map[string]schema.Attribute{}
	for name, attribute := range all {
		converted[name] = attribute.schema()
	}
	return converted
}

func (all Attributes) objectType() types.ObjectType {
	return schema.Schema{Attributes: all.schema()}.Type().(types.ObjectType)
}
