package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"falsework/terraform/internal/api"
)

const (
	usualTimeout = 5 * time.Minute
	// lastLook is the time for reading a resource back after a write, even an interrupted one.
	lastLook = 30 * time.Second
	// importedKey is in the private state from an import until the first update.
	importedKey = "imported-v1"
)

// Kind is a type of resource. M is its model: a struct with a field for each attribute.
type Kind[M any] struct {
	Name string
	Doc  string
	// ImportID says what an import takes.
	ImportID   string
	Attributes Attributes
	// Timeout is the default for a create, an update or a delete, if it is not the usual one.
	Timeout time.Duration

	// Create sets the model's id as soon as there is one. From then on Terraform keeps the
	// resource, even if Create fails or is interrupted.
	Create func(ctx context.Context, session api.Session, model *M) error
	// Read refreshes the model. For an import or a data source it has only its id, which may be a name.
	Read func(ctx context.Context, session api.Session, model *M) error
	// InPlace names the Renamable attributes that this one resource can change without a replacement.
	InPlace func(prior M) []string
	// Plan and Update are for kinds that need them.
	Plan   func(ctx context.Context, session api.Session, change *Change[M]) error
	Update func(ctx context.Context, session api.Session, planned, prior M) error
	Delete func(ctx context.Context, session api.Session, prior M) error
}

// Resource makes the kind a resource of the framework's.
func (k Kind[M]) Resource() resource.Resource { return &managed[M]{Kind: k} }

type managed[M any] struct {
	Kind[M]
	session api.Session
}

func (r *managed[M]) Metadata(_ context.Context, request resource.MetadataRequest, response *resource.MetadataResponse) {
	response.TypeName = request.ProviderTypeName + "_" + r.Name
}

func (r *managed[M]) Schema(ctx context.Context, _ resource.SchemaRequest, response *resource.SchemaResponse) {
	response.Schema = schema.Schema{
		MarkdownDescription: fmt.Sprintf("%s\n\nImport it by `%s`. A create, update or delete may take %.0f minutes, unless `timeouts` says otherwise.",
			r.Doc, r.ImportID, max(r.Timeout, usualTimeout).Minutes()),
		Attributes: r.Attributes.schema(),
		Blocks:     map[string]schema.Block{"timeouts": timeouts.BlockAll(ctx)},
	}
}

func (r *managed[M]) Configure(_ context.Context, request resource.ConfigureRequest, _ *resource.ConfigureResponse) {
	r.session, _ = request.ProviderData.(api.Session)
}

func (r *managed[M]) Create(ctx context.Context, request resource.CreateRequest, response *resource.CreateResponse) {
	plan := valuesOf(request.Plan.Raw)
	ctx, cancel := within(ctx, plan, "create", max(r.Timeout, usualTimeout))
	defer cancel()
	session := r.Attributes.homeSession(r.session, plan)
	model, err := decode[M](ctx, r.Attributes, plan)
	if err == nil {
		err = r.Kind.Create(ctx, session, &model)
	}
	made, encodeErr := encode(ctx, r.Attributes, model)
	if as[string](made["id"]) == "" {
		if api.HasCode(err, "already-exists") {
			err = fmt.Errorf("%w\n\nIf it is the one that you mean, import it by %s", err, r.ImportID)
		}
		r.report(&response.Diagnostics, "create", errors.Join(err, encodeErr))
		return
	}
	for name, value := range made {
		// The answer to a create is the only one that holds a new secret.
		if name == "id" || r.Attributes[name].has(Unreadable) && !plan[name].IsKnown() {
			plan[name] = value
		}
	}
	// With an error and a state, Terraform keeps the resource as tainted.
	r.report(&response.Diagnostics, "create", errors.Join(err, r.complete(ctx, session, plan)))
	response.State.Raw = plan.object(request.Plan.Raw.Type())
}

func (r *managed[M]) Read(ctx context.Context, request resource.ReadRequest, response *resource.ReadResponse) {
	state := valuesOf(request.State.Raw)
	ctx, cancel := within(ctx, state, "read", usualTimeout)
	defer cancel()
	session := r.sessionFor(state)
	fresh, err := r.observe(ctx, session, state)
	if r.session.FindsDeleted(err) {
		response.State.RemoveResource(ctx)
		return
	}
	r.report(&response.Diagnostics, "read", err)
	for name, value := range fresh {
		same, err := r.Attributes[name].same(ctx, session, state[name], value)
		r.report(&response.Diagnostics, "read", err)
		if !same {
			state[name] = value
		}
	}
	response.State.Raw = state.object(request.State.Raw.Type())
}

func (r *managed[M]) Update(ctx context.Context, request resource.UpdateRequest, response *resource.UpdateResponse) {
	plan := valuesOf(request.Plan.Raw)
	ctx, cancel := within(ctx, plan, "update", max(r.Timeout, usualTimeout))
	defer cancel()
	planned, err := decode[M](ctx, r.Attributes, plan)
	prior, priorErr := decode[M](ctx, r.Attributes, valuesOf(request.State.Raw))
	if err = errors.Join(err, priorErr); err == nil && r.Kind.Update != nil {
		err = r.Kind.Update(ctx, r.sessionFor(plan), planned, prior)
	}
	if _, applied := errors.AsType[Applied](err); err == nil || applied {
		err = errors.Join(err, r.complete(ctx, r.sessionFor(plan), plan))
		response.State.Raw = plan.object(request.Plan.Raw.Type())
		response.Diagnostics.Append(response.Private.SetKey(ctx, importedKey, nil)...)
	}
	r.report(&response.Diagnostics, "update", err)
}

// Applied wraps an error that came after the API had taken the whole update. The state then gets
// the new values, so that the next apply does not repeat it.
type Applied struct{ Err error }

func (a Applied) Error() string { return a.Err.Error() }

func (r *managed[M]) Delete(ctx context.Context, request resource.DeleteRequest, response *resource.DeleteResponse) {
	state := valuesOf(request.State.Raw)
	ctx, cancel := within(ctx, state, "delete", max(r.Timeout, usualTimeout))
	defer cancel()
	prior, err := decode[M](ctx, r.Attributes, state)
	if err == nil {
		err = r.Kind.Delete(ctx, r.sessionFor(state), prior)
	}
	if !r.session.FindsDeleted(err) {
		r.report(&response.Diagnostics, "delete", err)
	}
}

func (r *managed[M]) ImportState(ctx context.Context, request resource.ImportStateRequest, response *resource.ImportStateResponse) {
	seed := values{}
	seed.setText("id", request.ID)
	// A slash after a colon belongs to a file's path.
	if project, reference, found := strings.Cut(request.ID, "/"); found && r.Attributes.haveProject() && !strings.Contains(project, ":") {
		seed.setText("project", project)
		seed.setText("id", reference)
	}
	state, err := r.observe(ctx, r.Attributes.homeSession(r.session, seed), seed)
	if err != nil {
		r.report(&response.Diagnostics, "import", fmt.Errorf("%w\n\nAn import takes %s", err, r.ImportID))
		return
	}
	for name, attribute := range r.Attributes {
		if attribute.has(Unreadable) {
			state[name] = attribute.defaultValue(state[name].Type())
		}
	}
	response.State.Raw = state.object(response.State.Schema.Type().TerraformType(ctx))
	response.Diagnostics.Append(response.Private.SetKey(ctx, importedKey, []byte("true"))...)
}

// observe returns the values as the API has them now.
func (k Kind[M]) observe(ctx context.Context, session api.Session, known values) (values, error) {
	model, err := decode[M](ctx, k.Attributes, known)
	if err != nil {
		return nil, err
	}
	if err := k.Read(ctx, session, &model); err != nil {
		return nil, err
	}
	return encode(ctx, k.Attributes, model)
}

// complete fills in what the plan left unknown: from the API, or failing that with null.
func (r *managed[M]) complete(ctx context.Context, session api.Session, plan values) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastLook)
	defer cancel()
	fresh, err := r.observe(ctx, session, plan)
	maps.DeleteFunc(plan, func(_ string, value tftypes.Value) bool { return !value.IsFullyKnown() })
	for name, value := range fresh {
		if _, planned := plan[name]; !planned {
			plan[name] = value
		}
	}
	return err
}

// sessionFor works in an existing resource's own project, whatever the provider's is by now.
func (r *managed[M]) sessionFor(v values) api.Session {
	return r.session.In(as[string](v["project"]))
}

func (all Attributes) haveProject() bool { return all["project"].Type != nil }

// homeSession works in the project that the values name, or else in the provider's.
func (all Attributes) homeSession(provider api.Session, v values) api.Session {
	if project := as[string](v["project"]); project != "" || !all.haveProject() {
		return provider.In(project)
	}
	return provider
}

func (k Kind[M]) report(diagnostics *diag.Diagnostics, verb string, err error) {
	if err != nil {
		diagnostics.AddError(fmt.Sprintf("Cannot %s falsework_%s", verb, k.Name), err.Error())
	}
}

func within(ctx context.Context, v values, operation string, timeout time.Duration) (context.Context, context.CancelFunc) {
	if given, err := time.ParseDuration(as[string](valuesOf(v["timeouts"])[operation])); err == nil {
		timeout = given
	}
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timeouts.%s (%s) ran out", operation, timeout))
}
