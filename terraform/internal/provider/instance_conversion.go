package provider

import (
	"context"
	"fmt"
	"slices"

	"falsework/terraform/internal/api"
	. "falsework/terraform/internal/lifecycle"
)

func planConversion(change *Change[instance]) error {
	if len(change.Differing("encrypted")) == 0 {
		return nil
	}
	detail := "Its disk is then converted in place while its OS runs."
	if valueOf(change.Planned.Encrypted) {
		detail += " From then on its OS does not see the NIC that the node boots from."
	}
	change.Warn(change.Prior.Name+" will be restarted once", detail)
	if change.Planned.Encrypted == nil {
		return nil
	}
	return goal{kind: change.Planned.WaitFor}.contradiction(change.Planned.isVM(), *change.Planned.Encrypted)
}

// convertInstance returns once the conversion can no longer be given up, unless nothing is to be waited for.
func convertInstance(ctx context.Context, s api.Session, m instance) (err error) {
	await := func(what string, look func(api.InstanceOut) (bool, error)) error {
		if m.WaitFor == "none" {
			return nil
		}
		return watchInstance(ctx, s, m, what, look)
	}
	if err := await("the disk of "+m.Name+" to be whole", hasSettled); err != nil {
		return err
	}
	if valueOf(m.Encrypted) {
		err = api.Done(s.EncryptInstance(ctx, m.ID, nil, api.EncryptIn{}))
	} else {
		err = api.Done(s.DecryptInstance(ctx, m.ID, nil, api.PowerOffIn{}))
	}
	if err != nil {
		return err
	}
	return await("the conversion of "+m.Name+" to begin", hasBegunConverting)
}

// hasSettled is also true of an instance that is put aside, so that the API says why it cannot be converted.
func hasSettled(found api.InstanceOut) (bool, error) {
	if found.State != api.InstanceStateRunning {
		return slices.Contains([]api.InstanceState{api.InstanceStateStopped, api.InstanceStateRescued}, found.State), nil
	}
	return found.Phase == api.InstancePhaseBareMetal || found.Phase == api.InstancePhaseEncrypted, nil
}

func hasBegunConverting(found api.InstanceOut) (bool, error) {
	if cause := found.ConversionError; cause != nil {
		return false, fmt.Errorf("the disk of %s is as it was: %s (%s)", found.Name, cause.Message, cause.Code)
	}
	cipher := found.Encryption
	return cipher == nil || cipher.Conversion == nil || cipher.Progress != nil, nil
}
