package lifecycle

import (
	"context"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-framework/types/basetypes"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"falsework/terraform/internal/api"
)

// values are a plan, a state or a configuration, by attribute.
type values map[string]tftypes.Value

// as converts a value whose type the schema has settled. Null and unknown give the zero value.
func as[T any](value tftypes.Value) (converted T) {
	if value.IsKnown() && !value.IsNull() {
		if err := value.As(&converted); err != nil {
			panic(err)
		}
	}
	return converted
}

func valuesOf(object tftypes.Value) values {
	return maps.Clone(as[map[string]tftypes.Value](object))
}

func (v values) object(of tftypes.Type) tftypes.Value {
	attributes := map[string]tftypes.Value{}
	for name, attributeType := range of.(tftypes.Object).AttributeTypes {
		value, ok := v[name]
		if !ok {
			value = tftypes.NewValue(attributeType, nil)
		}
		attributes[name] = value
	}
	return tftypes.NewValue(of, attributes)
}

func (v values) setText(name, text string) { v[name] = tftypes.NewValue(tftypes.String, text) }

// texts are the known strings of a string, a list or a set.
func texts(value tftypes.Value) (found []string) {
	if !value.Type().Is(tftypes.String) {
		for _, element := range as[[]tftypes.Value](value) {
			found = append(found, texts(element)...)
		}
	} else if text := as[string](value); text != "" {
		found = append(found, text)
	}
	return found
}

func isBlank(value tftypes.Value) bool { return value.IsFullyKnown() && len(texts(value)) == 0 }

// decode fills a model of plain Go types. What is null or unknown becomes its zero value.
func decode[M any](ctx context.Context, all Attributes, v values) (model M, err error) {
	objectType := all.objectType()
	object, err := objectType.ValueFromTerraform(ctx, v.object(objectType.TerraformType(ctx)))
	if err != nil {
		return model, err
	}
	lenient := basetypes.ObjectAsOptions{UnhandledNullAsEmpty: true, UnhandledUnknownAsEmpty: true}
	if faults := object.(types.Object).As(ctx, &model, lenient); faults.HasError() {
		return model, fmt.Errorf("%s", faults.Errors()[0].Detail())
	}
	return model, nil
}

func encode(ctx context.Context, all Attributes, model any) (values, error) {
	object, faults := types.ObjectValueFrom(ctx, all.objectType().AttrTypes, model)
	if faults.HasError() {
		return nil, fmt.Errorf("%s", faults.Errors()[0].Detail())
	}
	raw, err := object.ToTerraformValue(ctx)
	return valuesOf(raw), err
}

func (a Attribute) defaultValue(of tftypes.Type) tftypes.Value {
	if a.Default == (Empty{}) {
		return tftypes.NewValue(of, []tftypes.Value{})
	}
	return tftypes.NewValue(of, a.Default)
}

// same reports whether two values mean one thing to the API.
func (a Attribute) same(ctx context.Context, session api.Session, one, other tftypes.Value) (same bool, err error) {
	if one.Equal(other) {
		return true, nil
	}
	if a.Type == Fraction {
		// Terraform reads 1.1 to more places than the API keeps.
		return new(as[big.Float](one)).Text('g', 15) == new(as[big.Float](other)).Text('g', 15), nil
	}
	if !a.isSpelled() || !one.IsFullyKnown() || !other.IsFullyKnown() || one.IsNull() || other.IsNull() {
		return false, nil
	}
	spell := func(of Attribute, text string) string {
		if of.Spelling != nil {
			return of.Spelling(text)
		}
		if of.Resolve == nil || text == "" {
			return text
		}
		id, failure := of.Resolve(ctx, session, text)
		if failure == nil {
			return id
		}
		if !api.IsGone(failure) {
			err = failure
		}
		return text
	}
	same = a.canonical(one, spell) == a.canonical(other, spell)
	return same, err
}

func (a Attribute) isSpelled() bool {
	return a.Spelling != nil || a.Resolve != nil || slices.ContainsFunc(slices.Collect(maps.Values(a.Fields)), Attribute.isSpelled)
}

// canonical writes out a value. A set has no order, and a null list is an empty one.
func (a Attribute) canonical(value tftypes.Value, spell func(Attribute, string) string) string {
	var parts []string
	switch value.Type().(type) {
	case tftypes.Object:
		for name, field := range valuesOf(value) {
			speller := a
			if a.Fields[name].isSpelled() {
				speller = a.Fields[name]
			}
			parts = append(parts, name+"="+speller.canonical(field, spell))
		}
	case tftypes.Map:
		for key, element := range valuesOf(value) {
			parts = append(parts, strconv.Quote(spell(a, key))+"="+a.canonical(element, spell))
		}
	case tftypes.List, tftypes.Set:
		for _, element := range as[[]tftypes.Value](value) {
			parts = append(parts, a.canonical(element, spell))
		}
	default:
		if !value.Type().Is(tftypes.String) {
			return value.String()
		}
		return strconv.Quote(spell(a, as[string](value)))
	}
	if _, ordered := value.Type().(tftypes.List); !ordered {
		slices.Sort(parts)
	}
	return "[" + strings.Join(parts, ",") + "]"
}
