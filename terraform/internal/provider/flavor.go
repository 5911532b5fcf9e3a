package provider

import (
	"context"

	"falsework/terraform/internal/api"
	. "falsework/terraform/internal/lifecycle"
)

type flavor struct {
	ID           string   `tfsdk:"id"`
	Name         string   `tfsdk:"name"`
	Description  string   `tfsdk:"description"`
	CPUCount     int64    `tfsdk:"cpu_count"`
	MemoryBytes  int64    `tfsdk:"memory_bytes"`
	DiskBytes    int64    `tfsdk:"disk_bytes"`
	NodeTags     []string `tfsdk:"node_tags"`
	Default      bool     `tfsdk:"default"`
	StandbyNodes int64    `tfsdk:"standby_nodes"`
}

var flavorKind = Kind[flavor]{
	Name:     "flavor",
	Doc:      "The least that a node must have. For operators.",
	ImportID: byName,
	Attributes: Attributes{
		"id":            idAttribute,
		"name":          nameAttribute,
		"description":   descriptionAttribute,
		"cpu_count":     {Type: Number, Default: 0, Doc: "The fewest CPUs."},
		"memory_bytes":  {Type: Number, Default: 0, Doc: "The least memory."},
		"disk_bytes":    {Type: Number, Default: 0, Doc: "The smallest root disk."},
		"node_tags":     {Type: TextSet, Default: Empty{}, Doc: "The node must have them all."},
		"default":       {Type: Flag, Default: false, Doc: "Whether instances that name no flavor get this one."},
		"standby_nodes": {Type: Number, Default: 0, Doc: "How many free nodes are kept powered on, past firmware."},
	},
	Create: func(ctx context.Context, s api.Session, m *flavor) (err error) {
		m.ID, err = idOf(api.Reply[identified](s.CreateFlavor(ctx, nil, api.FlavorIn{
			Name: m.Name, Description: &m.Description, Default: &m.Default, NodeTags: &m.NodeTags,
			CpuCount: &m.CPUCount, MemoryBytes: &m.MemoryBytes, DiskBytes: &m.DiskBytes, StandbyNodes: &m.StandbyNodes,
		})))
		return err
	},
	Read: func(ctx context.Context, s api.Session, m *flavor) error {
		found, err := api.Reply[api.FlavorOut](s.ShowFlavor(ctx, m.ID, nil))
		*m = flavor{
			ID: found.Id, Name: found.Name, Description: found.Description, Default: found.Default, NodeTags: found.NodeTags,
			CPUCount: found.CpuCount, MemoryBytes: found.MemoryBytes, DiskBytes: found.DiskBytes, StandbyNodes: found.StandbyNodes,
		}
		return err
	},
	Update: func(ctx context.Context, s api.Session, m, _ flavor) error {
		return api.Done(s.UpdateFlavor(ctx, m.ID, nil, api.FlavorChange{
			Name: &m.Name, Description: &m.Description, Default: &m.Default, NodeTags: &m.NodeTags,
			CpuCount: &m.CPUCount, MemoryBytes: &m.MemoryBytes, DiskBytes: &m.DiskBytes, StandbyNodes: &m.StandbyNodes,
		}))
	},
	Delete: func(ctx context.Context, s api.Session, m flavor) error {
		return api.Done(s.DeleteFlavor(ctx, m.ID, nil))
	},
}
