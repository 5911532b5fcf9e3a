package provider

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"falsework/terraform/internal/api"
	. "falsework/terraform/internal/lifecycle"
)

type snapshot struct {
	ID          string   `tfsdk:"id"`
	Project     string   `tfsdk:"project"`
	Name        string   `tfsdk:"name"`
	Instance    string   `tfsdk:"instance"`
	Description *string  `tfsdk:"description"`
	State       string   `tfsdk:"state"`
	Image       string   `tfsdk:"image"`
	SizeBytes   int64    `tfsdk:"size_bytes"`
	Views       []string `tfsdk:"views"`
}

var snapshotKind = Kind[snapshot]{
	Name:     "snapshot",
	Doc:      "A VM's disk and views, as a power cut would have left them when it was created. It outlasts the VM. Destroying it leaves its clones.",
	ImportID: byProjectName,
	Timeout:  4 * time.Hour,
	Attributes: Attributes{
		"id":          idAttribute,
		"project":     projectAttribute,
		"name":        fixedNameAttribute,
		"instance":    {Type: Text, Is: Required, Resolve: instanceID, Doc: "The VM, by name or id. A later change is only recorded."},
		"description": {Type: Text, Is: Optional | Computed, Doc: "Free text. A later change is only recorded."},
		"state":       {Type: Text, Is: Computed, Doc: "`taking`, `ready` or `failed`."},
		"image":       {Type: Text, Is: Computed, Doc: "What the VM was installed from, as `NAME@N`."},
		"size_bytes":  {Type: Number, Is: Computed, Doc: "The size of the disk."},
		"views":       {Type: TextSet, Is: Computed, Doc: "The names of its copies of the VM's views."},
	},
	Create: createSnapshot,
	Read: func(ctx context.Context, s api.Session, m *snapshot) error {
		found, err := api.Reply[api.SnapshotOut](s.ShowSnapshot(ctx, m.ID, nil))
		*m = snapshot{
			ID: found.Id, Project: cmp.Or(m.Project, found.Project), Name: found.Name,
			Instance: cmp.Or(m.Instance, found.InstanceId), Description: cmp.Or(m.Description, &found.Description),
			State: string(found.State), Image: found.Image, SizeBytes: found.SizeBytes,
			Views: converted(found.Views, func(each api.SnapshotViewOut) string { return each.View }),
		}
		return err
	},
	// A VM that is replaced must not take its backups with it.
	Plan: func(_ context.Context, _ api.Session, change *Change[snapshot]) error {
		if changed := change.Differing("instance", "description"); len(changed) != 0 {
			change.Warn("The snapshot "+change.Prior.Name+" stays as it was taken",
				"Its new "+strings.Join(changed, " and ")+" is only recorded. To lose it and take another, use -replace.")
		}
		return nil
	},
	Delete: func(ctx context.Context, s api.Session, m snapshot) error {
		return api.Done(s.DeleteSnapshot(ctx, m.ID, nil))
	},
}

func createSnapshot(ctx context.Context, s api.Session, m *snapshot) error {
	wish := api.SnapshotIn{Name: m.Name, Instance: m.Instance, Description: m.Description}
	// Another snapshot of the same apply may get in between the look and the request.
	err := api.Wait(ctx, "the VM to be free", func() (bool, error) {
		found, err := waitForRest(ctx, s, m.Instance)
		if err == nil {
			m.ID, err = idOf(api.Reply[identified](s.CreateSnapshot(ctx, nil, wish)))
		}
		if api.HasCode(err, "wrong-state") && found.State != api.InstanceStateFailed {
			return false, nil
		}
		return true, err
	})
	if err != nil {
		return err
	}
	return api.Wait(ctx, m.Name+" to be taken", func() (bool, error) {
		found, err := api.Reply[api.SnapshotOut](s.ShowSnapshot(ctx, m.ID, nil))
		if found.State == api.SnapshotStateFailed {
			return false, fmt.Errorf("%s failed: %s", m.Name, valueOf(found.Error))
		}
		return found.State == api.SnapshotStateReady, err
	})
}
