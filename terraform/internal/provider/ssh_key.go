package provider

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"falsework/terraform/internal/api"
	. "falsework/terraform/internal/lifecycle"
	"falsework/terraform/internal/spelling"
)

type sshKey struct {
	ID          string `tfsdk:"id"`
	Project     string `tfsdk:"project"`
	Name        string `tfsdk:"name"`
	PublicKey   string `tfsdk:"public_key"`
	Fingerprint string `tfsdk:"fingerprint"`
}

var sshKeyKind = Kind[sshKey]{
	Name:     "ssh_key",
	Doc:      "A project's SSH key. Instances keep the keys that they were given.",
	ImportID: byProjectName,
	Attributes: Attributes{
		"id":          idAttribute,
		"project":     projectAttribute,
		"name":        fixedNameAttribute,
		"public_key":  {Type: Text, Is: Required | Fixed, Spelling: spelling.PublicKey, Doc: "In OpenSSH's or RFC 4716's form. Its comment is not compared."},
		"fingerprint": {Type: Text, Is: Computed, Doc: "As `ssh-keygen -l` prints it."},
	},
	Create: func(ctx context.Context, s api.Session, m *sshKey) (err error) {
		if strings.Contains(m.PublicKey, "PRIVATE KEY") || strings.HasPrefix(m.PublicKey, "PuTTY") {
			return errors.New("this is a private key, and was not sent; give the .pub file")
		}
		m.ID, err = idOf(api.Reply[identified](s.CreateSshKey(ctx, nil, api.SshKeyIn{Name: m.Name, PublicKey: m.PublicKey})))
		return err
	},
	Read: func(ctx context.Context, s api.Session, m *sshKey) error {
		found, err := api.Reply[api.SshKeyOut](s.ShowSshKey(ctx, m.ID, nil))
		*m = sshKey{found.Id, cmp.Or(m.Project, found.Project), found.Name, found.PublicKey, found.Fingerprint}
		return err
	},
	Delete: func(ctx context.Context, s api.Session, m sshKey) error {
		return api.Done(s.DeleteSshKey(ctx, m.ID, nil))
	},
}
