package provider

import (
	"cmp"
	"fmt"
	"regexp"

	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"

	"falsework/terraform/internal/api"
	. "falsework/terraform/internal/lifecycle"
	"falsework/terraform/internal/spelling"
)

type firewallRule struct {
	Action    string  `tfsdk:"action"`
	Direction string  `tfsdk:"direction"`
	Protocol  *string `tfsdk:"protocol"`
	Ports     *string `tfsdk:"ports"`
	Peer      *string `tfsdk:"peer"`
}

var firewallAttribute = Attribute{
	Is: Ordered, Default: Empty{},
	Doc: "For a network service. The first rule that matches decides. Otherwise what goes out passes, and nothing comes in.",
	Fields: Attributes{
		"action":    {Type: Text, Is: Required, OneOf: []string{"allow", "deny"}, Doc: "What it does."},
		"direction": {Type: Text, Is: Required, OneOf: []string{"in", "out"}, Doc: "As the client sees it."},
		"protocol": {Type: Text, Is: Optional, OneOf: []string{"tcp", "udp", "any"}, Doc: "Left out, any.",
			Spelling: func(text string) string { return cmp.Or(text, "any") }},
		"ports": {Type: Text, Is: Optional, Spelling: spelling.Ports, Doc: "Those that are connected or sent to, as `80` or `80-89`; else all.",
			Check: stringvalidator.RegexMatches(regexp.MustCompile(`^\d+(-\d+)?$`), "must be a port, or a range such as 80-89")},
		"peer": {Type: Text, Is: Optional, Spelling: spelling.Network, Doc: "The other end's address or network; else any."},
	},
}

func firewallWish(rules []firewallRule) ([]api.FirewallRule, error) {
	wish := []api.FirewallRule{}
	for _, rule := range rules {
		var first, last int64
		if _, err := fmt.Sscanf(spelling.Ports(valueOf(rule.Ports)), "%d-%d", &first, &last); err != nil {
			return nil, fmt.Errorf("the ports %q: %w", valueOf(rule.Ports), err)
		}
		wish = append(wish, api.FirewallRule{
			Action: api.FirewallRuleAction(rule.Action), Direction: api.FirewallRuleDirection(rule.Direction),
			Protocol: (*api.FirewallRuleProtocol)(rule.Protocol), Peer: rule.Peer, FirstPort: &first, LastPort: &last,
		})
	}
	return wish, nil
}

func firewallRuleOf(found api.FirewallRule) firewallRule {
	ports := fmt.Sprintf("%d-%d", valueOf(found.FirstPort), valueOf(found.LastPort))
	return firewallRule{string(found.Action), string(found.Direction), (*string)(found.Protocol), &ports, found.Peer}
}
