// Package spelling maps the many spellings of a value to one, so that two can be compared.
// Its results are never sent or stored, and the API alone judges what is valid.
package spelling

import (
	"cmp"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var (
	macSeparator     = regexp.MustCompile(`[:. \-\x{2010}-\x{2014}\x{2212}]`)
	fingerprintNoise = regexp.MustCompile(`^sha-?256:|^.*=|[:\s]`)
	wwnNoise         = regexp.MustCompile(`^(wwn-|nvme-)?(0x|naa\.|eui\.)?|[:\s-]`)
	usualPorts       = map[string]string{"https": "443", "http": "80", "ipmi": "623"}
)

func folded(text string) string { return strings.ToLower(strings.TrimSpace(text)) }

// MAC ignores case, separators, and the leading zeros that BSD leaves out.
func MAC(text string) string {
	groups := macSeparator.Split(strings.TrimPrefix(folded(text), "0x"), -1)
	for i, group := range groups {
		if len(group) == 1 {
			groups[i] = "0" + group
		}
	}
	return strings.Join(groups, "")
}

// IP takes an address or a CIDR, and leaves any other text alone.
func IP(text string) string {
	if address, err := netip.ParseAddr(strings.TrimSpace(text)); err == nil {
		return address.String()
	}
	if prefix, err := netip.ParsePrefix(strings.TrimSpace(text)); err == nil {
		return prefix.String()
	}
	return text
}

// Network also takes an address, for the network of that one host.
func Network(text string) string {
	if address, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(address, address.BitLen()).String()
	}
	return IP(text)
}

// Path takes no path for the root.
func Path(text string) string { return cmp.Or(text, "/") }

// Ports writes one port as a range, and takes none for all.
func Ports(text string) string {
	if text == "" || strings.Contains(text, "-") {
		return cmp.Or(text, "0-65535")
	}
	return text + "-" + text
}

// Letters ignores their order, and repeats.
func Letters(text string) string {
	return string(slices.Compact(slices.Sorted(slices.Values([]rune(text)))))
}

// Fingerprint also takes what OpenSSL prints.
func Fingerprint(text string) string { return fingerprintNoise.ReplaceAllString(folded(text), "") }

// WWN ignores the prefixes of udev and of SCSI.
func WWN(text string) string { return wwnNoise.ReplaceAllString(folded(text), "") }

// BMC is for a BMC's address, which is Redfish over TLS unless it says otherwise.
func BMC(text string) string { return endpoint(text, "https") }

// Console is for a serial console's address.
func Console(text string) string { return endpoint(text, "ipmi") }

func endpoint(text, scheme string) string {
	rest := strings.TrimSpace(text)
	if given, after, found := strings.Cut(rest, "://"); found {
		scheme, rest = strings.TrimPrefix(folded(given), "redfish+"), after
	}
	if scheme == "redfish" {
		scheme = "https"
	}
	if address, err := netip.ParseAddr(rest); err == nil && address.Is6() {
		rest = "[" + rest + "]"
	}
	parsed, err := url.Parse("//" + rest)
	if err != nil {
		return text
	}
	port, path := parsed.Port(), strings.TrimRight(parsed.Path, "/")
	if port == "" {
		port = usualPorts[scheme]
	}
	if folded(path) == "/redfish" || folded(path) == "/redfish/v1" {
		path = ""
	}
	return strings.Join([]string{scheme, IP(strings.TrimSuffix(folded(parsed.Hostname()), ".")), port, path}, " ")
}

// PublicKey is a key's base64 alone, from OpenSSH's form or RFC 4716's.
func PublicKey(text string) string {
	var encoded strings.Builder
	unfolded := strings.NewReplacer("\ufeff", "", "\\\r\n", "", "\\\n", "").Replace(text)
	for line := range strings.Lines(unfolded) {
		words := strings.Fields(line)
		switch {
		case len(words) == 0 || strings.ContainsAny(words[0], "#:") || words[0][0] == '-':
		case len(words) == 1:
			encoded.WriteString(words[0])
		default:
			encoded.WriteString(words[1])
		}
	}
	return encoded.String()
}
