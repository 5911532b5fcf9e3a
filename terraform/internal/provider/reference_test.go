package provider

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

//go:generate go test -vet=off -run TestTheReferenceIsCurrent -update

const referenceFile = "../../../docs/terraform-reference.md"

var update = flag.Bool("update", false, "rewrite the reference")

func TestTheReferenceIsCurrent(t *testing.T) {
	all, err := providerserver.NewProtocol6(New())().GetProviderSchema(t.Context(), &tfprotov6.GetProviderSchemaRequest{})
	if err != nil || len(all.Diagnostics) != 0 {
		t.Fatal(err, all.Diagnostics)
	}
	page := "<!-- Generated from the provider's schema by `make terraform-reference`. -->\n\n"
	page += section("# The falsework provider", all.Provider)
	for _, name := range slices.Sorted(maps.Keys(all.ResourceSchemas)) {
		page += "\n" + section("## "+name, all.ResourceSchemas[name])
		if source, ok := all.DataSourceSchemas[name]; ok {
			var outputs []string
			for _, attribute := range source.Block.Attributes {
				outputs = append(outputs, attribute.Name)
			}
			page += "\nThe data source takes a name or an id as `name`, and gives `" + strings.Join(outputs, "`, `") + "`.\n"
		}
	}
	if *update {
		if err := os.WriteFile(referenceFile, []byte(page), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if stored, _ := os.ReadFile(referenceFile); string(stored) != page {
		t.Error("docs/terraform-reference.md is out of date; run `make terraform-reference`")
	}
}

func section(heading string, schema *tfprotov6.Schema) string {
	return fmt.Sprintf("%s\n\n%s\n\n| Attribute | Type | Use | Meaning |\n|---|---|---|---|\n%s",
		heading, schema.Block.Description, rows("", schema.Block.Attributes))
}

func rows(prefix string, attributes []*tfprotov6.SchemaAttribute) string {
	byUse := map[string]string{}
	for _, attribute := range attributes {
		use, secrecy := "read-only", ""
		if attribute.Required {
			use = "required"
		} else if attribute.Optional {
			use = "optional"
		}
		if attribute.Sensitive {
			secrecy = ", sensitive"
		}
		byUse[use] += fmt.Sprintf("| `%s%s` | %s | %s%s | %s |\n", prefix, attribute.Name, typeName(attribute.ValueType()), use, secrecy, attribute.Description)
		if attribute.NestedType != nil {
			byUse[use] += rows(attribute.Name+".", attribute.NestedType.Attributes)
		}
	}
	return byUse["required"] + byUse["optional"] + byUse["read-only"]
}

func typeName(of tftypes.Type) string {
	switch typed := of.(type) {
	case tftypes.List:
		return "list(" + typeName(typed.ElementType) + ")"
	case tftypes.Set:
		return "set(" + typeName(typed.ElementType) + ")"
	case tftypes.Map:
		return "map(" + typeName(typed.ElementType) + ")"
	case tftypes.Object:
		return "object"
	}
	return strings.ToLower(strings.TrimPrefix(of.String(), "tftypes."))
}
