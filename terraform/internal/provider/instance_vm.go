package provider

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"falsework/terraform/internal/api"
	. "falsework/terraform/internal/lifecycle"
)

// lastStart is the time for starting a VM again after an apply was interrupted. It covers a
// shutdown that the OS ignores.
const lastStart = 3 * time.Minute

var atRest = []api.InstanceState{api.InstanceStateRunning, api.InstanceStateStopped, api.InstanceStateRescued, api.InstanceStateFailed}

type vmView struct {
	Tag     string  `tfsdk:"tag"`
	View    string  `tfsdk:"view"`
	Service *string `tfsdk:"service"`
}

var vmViewsAttribute = Attribute{
	Is:  Optional | Computed,
	Doc: "All of a VM's views. A change restarts it. Left out, they stay as they are, and a clone gets forks of its snapshot's.",
	Fields: Attributes{
		"tag":     {Type: Text, Is: Required, Doc: "What the guest mounts."},
		"view":    {Type: Text, Is: Required, Resolve: viewID, Doc: "By name or id."},
		"service": {Type: Text, Is: Optional, Resolve: serviceID, Doc: "A file service, by name or id; else its host serves it by virtio-fs."},
	},
}

func (m instance) isVM() bool { return valueOf(m.Kind) == string(api.InstanceKindVm) }

func (m instance) viewsWish() *[]api.VmViewIn {
	if m.Views == nil {
		return nil
	}
	return new(converted(m.Views, func(each vmView) api.VmViewIn {
		return api.VmViewIn{Tag: &each.Tag, View: each.View, Service: each.Service}
	}))
}

func (m *instance) readVM(found api.InstanceOut) {
	vm := valueOf(found.Vm)
	m.Kind, m.Host, m.DiskHost = new(string(found.Kind)), unlessEmpty(vm.Host), unlessEmpty(vm.DiskHost)
	m.NetworkService, m.Measurement = vm.NetworkService, vm.Measurement
	m.Views = converted(vm.Views, func(each api.VmViewOut) vmView { return vmView{each.Tag, each.View, each.Service} })
	if m.isVM() {
		m.Flavor = found.Flavor
	}
}

// isFittedAs reports whether a plan leaves all that refitVM could change as it was.
func (m instance) isFittedAs(prior instance) bool {
	fittings := func(of instance) []any { return []any{of.Flavor, of.Views, of.NetworkService, of.Host, of.DiskHost} }
	return reflect.DeepEqual(fittings(m), fittings(prior))
}

func planVM(change *Change[instance]) error {
	name := change.Prior.Name
	if !change.Prior.isVM() {
		if changed := change.Differing("snapshot", "views", "network_service", "host", "disk_host"); len(changed) != 0 && len(change.Differing("kind")) == 0 {
			return errors.New("only a VM has " + strings.Join(changed, " or "))
		}
		return nil
	}
	if len(change.Differing("snapshot")) != 0 {
		change.Warn(name+" keeps its disk", "Its new snapshot is only recorded. To lose the disk and clone that one, use -replace.")
	}
	if len(change.Differing("host")) != 0 {
		change.Recompute("rack")
		if !change.IsConfigured("disk_host") {
			change.Recompute("disk_host")
		}
	}
	if changed := change.Differing("flavor", "views", "network_service", "host"); len(changed) != 0 && change.Prior.State != string(api.InstanceStateStopped) {
		change.Warn(name+" will be restarted", "A change of "+strings.Join(changed, " and ")+" needs it stopped. That keeps its disk.")
	}
	return nil
}

// refit is what must be done to a VM as it is now. A name that has changed asks for nothing.
type refit struct{ resize, equip, move, moveDisk bool }

func refitOf(ctx context.Context, s api.Session, m, now instance) (needed refit, err error) {
	differs := func(resolve Resolver, wanted, held *string) bool {
		if wanted == nil || held == nil || *wanted == *held {
			return valueOf(wanted) != valueOf(held)
		}
		one, oneErr := resolve(ctx, s, *wanted)
		other, otherErr := resolve(ctx, s, *held)
		err = errors.Join(err, oneErr, otherErr)
		return one != other
	}
	lacks := func(wanted vmView) bool {
		return !slices.ContainsFunc(now.Views, func(held vmView) bool {
			return wanted.Tag == held.Tag && !differs(viewID, &wanted.View, &held.View) && !differs(serviceID, wanted.Service, held.Service)
		})
	}
	needed = refit{
		resize:   m.Flavor != nil && differs(flavorID, m.Flavor, now.Flavor),
		equip:    len(m.Views) != len(now.Views) || slices.ContainsFunc(m.Views, lacks) || differs(serviceID, m.NetworkService, now.NetworkService),
		move:     m.Host != nil && differs(hostID, m.Host, now.Host),
		moveDisk: m.DiskHost != nil && differs(hostID, m.DiskHost, now.DiskHost),
	}
	return needed, err
}

// refitVM leaves the VM running or stopped as it found it, even if a step is refused.
func refitVM(ctx context.Context, s api.Session, m, prior instance) error {
	// A drain may have moved it since the plan, which is no reason to move it back.
	if valueOf(m.Host) == valueOf(prior.Host) {
		m.Host = nil
		if valueOf(m.DiskHost) == valueOf(prior.DiskHost) {
			m.DiskHost = nil
		}
	}
	found, err := waitForRest(ctx, s, m.ID)
	if err != nil {
		return err
	}
	var now instance
	now.readVM(found)
	needed, err := refitOf(ctx, s, m, now)
	if err != nil || needed == (refit{}) {
		return err
	}
	wasOn := found.State != api.InstanceStateStopped
	mustStop := wasOn && (needed.resize || needed.equip)
	if mustStop {
		if err := api.Done(s.StopInstance(ctx, m.ID, nil, api.PowerOffIn{Force: &m.ForceStop})); err != nil {
			return err
		}
		_, err = waitForRest(ctx, s, m.ID)
	}
	if err == nil {
		err = needed.carryOut(ctx, s, m)
	}
	if mustStop {
		err = errors.Join(err, startAgain(ctx, s, m.ID))
	}
	if err != nil || !wasOn {
		return err
	}
	return waitForInstance(ctx, s, m)
}

func (needed refit) carryOut(ctx context.Context, s api.Session, m instance) error {
	equip := func() error {
		if !needed.equip {
			return nil
		}
		return api.Done(s.EquipInstance(ctx, m.ID, nil, api.EquipIn{Views: m.viewsWish(), NetworkService: m.NetworkService}))
	}
	move := func() error {
		if !needed.move && !needed.moveDisk {
			return nil
		}
		return moveVM(ctx, s, m)
	}
	// A service stays on its host, so a VM leaves the old ones first, and joins new ones last.
	steps := []func() error{equip, move}
	if m.NetworkService != nil || slices.ContainsFunc(m.Views, func(each vmView) bool { return each.Service != nil }) {
		slices.Reverse(steps)
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	if !needed.resize {
		return nil
	}
	return api.Done(s.ResizeInstance(ctx, m.ID, nil, api.ResizeIn{Flavor: *m.Flavor}))
}

func moveVM(ctx context.Context, s api.Session, m instance) error {
	if err := api.Done(s.MoveInstance(ctx, m.ID, nil, api.MoveIn{Host: m.Host, DiskHost: m.DiskHost, Force: &m.ForceStop})); err != nil {
		return err
	}
	found, err := waitForRest(ctx, s, m.ID)
	if err == nil && found.Error != nil {
		return fmt.Errorf("%s could not be moved: %s (%s)", m.Name, found.Error.Message, found.Error.Code)
	}
	return err
}

func startAgain(ctx context.Context, s api.Session, id string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastStart)
	defer cancel()
	_, err := waitForRest(ctx, s, id)
	if err == nil {
		err = api.Done(s.StartInstance(ctx, id, nil))
	}
	if err != nil {
		return fmt.Errorf("it was stopped, and must be started by hand: %w", err)
	}
	return nil
}

// waitForRest returns the instance once nothing is being done to it.
func waitForRest(ctx context.Context, s api.Session, reference string) (found api.InstanceOut, err error) {
	err = api.Wait(ctx, "the VM to come to rest", func() (bool, error) {
		found, err = api.Reply[api.InstanceOut](s.ShowInstance(ctx, reference, nil))
		return slices.Contains(atRest, found.State), err
	})
	return found, err
}
