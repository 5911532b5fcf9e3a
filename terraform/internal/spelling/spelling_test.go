package spelling

import "testing"

// In each case the first spelling is the API's, and the last is another value.
var cases = []struct {
	spell func(string) string
	texts []string
}{
	{MAC, []string{"52:54:00:0a:bc:01", "52-54-00-0A-BC-01", "5254.000a.bc01", " 5254000ABC01", "52:54:0:a:bc:1", "52:54:00:a0:bc:01"}},
	{IP, []string{"2001:db8::1", "2001:DB8:0:0::1", "2001:db8::10"}},
	{IP, []string{"2001:db8::/64", "2001:0DB8:0::/64", "2001:db8::/48"}},
	{Network, []string{"192.0.2.7/32", "192.0.2.7", "192.0.2.0/24"}},
	{Network, []string{"2001:db8::1/128", "2001:DB8::0:1", "2001:db8::1:0"}},
	{Path, []string{"/", "", "/etc"}},
	{Ports, []string{"80-80", "80", "80-89"}},
	{Ports, []string{"0-65535", "", "0"}},
	{Letters, []string{"nwo", "own", "noww", "no"}},
	{Fingerprint, []string{"ab01", "AB:01", "sha256 Fingerprint=AB:01", "SHA256:ab01", "ab02"}},
	{WWN, []string{"0x5000c500", "naa.5000C500", "wwn-0x5000c500", "50:00:c5:00", "0x5000c501"}},
	{BMC, []string{"https://bmc.example", "BMC.example.", "redfish://bmc.example:443/redfish/v1/", "http://bmc.example"}},
	{BMC, []string{"https://[2001:db8::1]", "2001:DB8::0:1", "https://[2001:db8::1]/redfish/v1/Systems/1"}},
	{Console, []string{"ipmi://192.0.2.1", "192.0.2.1:623", "192.0.2.1:624"}},
	{PublicKey, []string{
		"ssh-ed25519 AAAABBBB ada@host", "ssh-ed25519 AAAABBBB\r\n", "# mine\nssh-ed25519  AAAABBBB a: b\n",
		"---- BEGIN SSH2 PUBLIC KEY ----\nComment: \"a \\\nb c\"\nAAAA\nBBBB\n---- END SSH2 PUBLIC KEY ----\n",
		"ssh-ed25519 AAAABBBC ada@host",
	}},
}

func TestSpellingsOfOneValueAgreeAndOthersDiffer(t *testing.T) {
	for _, each := range cases {
		for i, text := range each.texts {
			if same := each.spell(text) == each.spell(each.texts[0]); same == (i == len(each.texts)-1) {
				t.Errorf("%q and %q: same is %v", each.texts[0], text, same)
			}
		}
	}
}

func FuzzNoTextPanics(f *testing.F) {
	for _, each := range cases {
		f.Add(each.texts[1])
	}
	f.Fuzz(func(_ *testing.T, text string) {
		for _, each := range cases {
			each.spell(text)
		}
	})
}
