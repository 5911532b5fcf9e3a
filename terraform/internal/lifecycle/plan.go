package lifecycle

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"falsework/terraform/internal/api"
)

// Change is the plan for a resource that exists, as a Kind may adjust it.
type Change[M any] struct {
	// Prior is the state. In Planned, what is not known yet is the zero value.
	Prior, Planned M

	config, plan, state values
	adopted             []string
	response            *resource.ModifyPlanResponse
}

// Differing returns those of the attributes that change, or may.
func (c *Change[M]) Differing(names ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return c.plan[name].Equal(c.state[name]) || slices.Contains(c.adopted, name)
	})
}

// IsConfigured reports whether the configuration gives the attribute.
func (c *Change[M]) IsConfigured(name string) bool { return !c.config[name].IsNull() }

// Keep plans no change for an attribute whose new value means what the old one did.
func (c *Change[M]) Keep(name string) { c.plan[name] = c.state[name] }

// Recompute shows the attributes as known after apply.
func (c *Change[M]) Recompute(names ...string) {
	for _, name := range names {
		c.plan[name] = tftypes.NewValue(c.plan[name].Type(), tftypes.UnknownValue)
	}
}

// Replace shows the attributes as forcing a replacement.
func (c *Change[M]) Replace(names ...string) {
	for _, name := range names {
		c.response.RequiresReplace.Append(path.Root(name))
	}
}

// Warn shows a warning with the plan.
func (c *Change[M]) Warn(summary, detail string) { c.response.Diagnostics.AddWarning(summary, detail) }

// replaceUnlessRenamed replaces only when both values name things that exist, and so differ for sure.
func (c *Change[M]) replaceUnlessRenamed(ctx context.Context, session api.Session, name string, resolve Resolver) error {
	for _, reference := range texts(c.plan[name]) {
		if _, err := resolve(ctx, session, reference); api.IsGone(err) {
			return NamesNothing(name, reference)
		}
	}
	for _, reference := range texts(c.state[name]) {
		if _, err := resolve(ctx, session, reference); api.IsGone(err) && c.plan[name].IsFullyKnown() {
			c.adopted = append(c.adopted, name)
			c.Warn("Taking "+name+" for renamed",
				fmt.Sprintf("Nothing is named %q any more, so the new value is recorded and nothing else is done. If it is another thing, use -replace.", reference))
			return nil
		}
	}
	c.Replace(name)
	return nil
}

// NamesNothing refuses a plan that cannot tell a rename from a change that would destroy something.
func NamesNothing(attribute, reference string) error {
	return fmt.Errorf("%s: nothing is named %q now, so this may be a rename or a new thing. Refer to it by its id", attribute, reference)
}

func (r *managed[M]) ModifyPlan(ctx context.Context, request resource.ModifyPlanRequest, response *resource.ModifyPlanResponse) {
	if request.Plan.Raw.IsNull() {
		return
	}
	config, plan := valuesOf(request.Config.Raw), valuesOf(request.Plan.Raw)
	for name, attribute := range r.Attributes {
		if attribute.Default != nil && config[name].IsNull() {
			plan[name] = attribute.defaultValue(plan[name].Type())
		}
		// A replacement is planned as a create too, so this stops it before anything is destroyed.
		isReplaced := slices.ContainsFunc(attribute.Instead, func(other string) bool { return !config[other].IsNull() })
		if attribute.has(Founding) && config[name].IsNull() && !isReplaced && request.State.Raw.IsNull() {
			r.report(&response.Diagnostics, "plan", fmt.Errorf("%s is needed to create or replace it", name))
		}
	}
	if !request.State.Raw.IsNull() {
		mark, faults := request.Private.GetKey(ctx, importedKey)
		response.Diagnostics.Append(faults...)
		change := &Change[M]{config: config, plan: plan, state: valuesOf(request.State.Raw), response: response}
		r.report(&response.Diagnostics, "plan", r.planChange(ctx, change, len(mark) != 0))
	}
	response.Plan.Raw = plan.object(request.Plan.Raw.Type())
}

func (r *managed[M]) planChange(ctx context.Context, change *Change[M], imported bool) (err error) {
	plan, state, session := change.plan, change.state, r.sessionFor(change.state)
	if change.Prior, err = decode[M](ctx, r.Attributes, state); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(r.Attributes)) {
		attribute := r.Attributes[name]
		same, err := attribute.same(ctx, session, plan[name], state[name])
		switch {
		case err != nil:
			return err
		case same, !change.IsConfigured(name) && !plan[name].IsKnown():
			change.Keep(name)
		case imported && attribute.has(Unreadable) && state[name].IsNull():
			change.adopted = append(change.adopted, name)
			change.Warn("Taking "+name+" on trust",
				"The API does not tell an imported resource's "+name+". The configured value is recorded as the one that it already has.")
		case attribute.has(Blankable) && isBlank(plan[name]) && isBlank(state[name]):
			change.adopted = append(change.adopted, name)
		case r.InPlace != nil && slices.Contains(r.InPlace(change.Prior), name):
		case attribute.has(Renamable):
			if err := change.replaceUnlessRenamed(ctx, session, name, attribute.Resolve); err != nil {
				return err
			}
		case attribute.has(Fixed):
			change.Replace(name)
		}
	}
	if r.Plan != nil {
		if change.Planned, err = decode[M](ctx, r.Attributes, plan); err != nil {
			return err
		}
		if err := r.Plan(ctx, session, change); err != nil {
			return err
		}
	}
	if !maps.EqualFunc(plan, state, tftypes.Value.Equal) {
		for name, attribute := range r.Attributes {
			if attribute.has(Volatile) {
				change.Recompute(name)
			}
		}
	}
	return nil
}
