//! A service's firewall, in the words of nftables.
//!
//! Every packet in the direction of a connection's first is judged, so a new rule also cuts old
//! connections. What is let in goes to the namespace's own sockets, whatever port it is for.

use falsework_link::wire::control::{Action, Direction, FirewallRule, Protocol};

/// On loopback, where no client can bind or connect.
pub const CATCH_ALL_PORT: u16 = 1;

pub fn ruleset(rules: &[FirewallRule]) -> String {
    let chain = |direction| {
        let rules = rules.iter().filter(|rule| rule.direction == direction);
        String::from_iter(rules.map(line))
    };
    let (inward, outward) = (chain(Direction::In), chain(Direction::Out));
    format!(
        "flush ruleset
        table inet falsework {{
            chain deliver {{
                meta l4proto udp goto catch
                tcp flags & (syn | ack) == syn goto catch
                accept
            }}
            chain catch {{
                meta l4proto {{ tcp, udp }} tproxy ip to 127.0.0.1:{CATCH_ALL_PORT} accept
                meta l4proto {{ tcp, udp }} tproxy ip6 to [::1]:{CATCH_ALL_PORT} accept
            }}
            chain refuse {{
                meta l4proto tcp reject with tcp reset
                drop
            }}
            chain inward {{
                type filter hook prerouting priority mangle; policy drop;
                iif lo accept
                icmpv6 type {{ nd-neighbor-solicit, nd-neighbor-advert }} accept
                ct state invalid drop
                ct state related accept
                ct direction reply goto deliver
                {inward}
            }}
            chain outward {{
                type filter hook output priority filter; policy accept;
                oif lo accept
                ct direction reply accept
                {outward}
            }}
        }}\n"
    )
}

fn line(rule: &FirewallRule) -> String {
    let (end, verdict) = match (rule.direction, rule.action) {
        (Direction::In, Action::Allow) => ("saddr", "goto deliver"),
        (Direction::In, Action::Deny) => ("saddr", "drop"),
        (Direction::Out, Action::Allow) => ("daddr", "accept"),
        (Direction::Out, Action::Deny) => ("daddr", "goto refuse"),
    };
    let peer = rule.peer.map_or_else(String::new, |peer| {
        let family = if peer.addr().is_ipv4() { "ip" } else { "ip6" };
        format!("{family} {end} {} ", peer.trunc())
    });
    let protocols = match rule.protocol {
        Protocol::Tcp => "tcp",
        Protocol::Udp => "udp",
        Protocol::Any => "{ tcp, udp }",
    };
    let (first, last) = (rule.first_port, rule.last_port);
    format!("{peer}meta l4proto {protocols} th dport >= {first} th dport <= {last} {verdict}\n")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rule_names_the_other_end_and_keeps_its_place() {
        let rule = |action, direction, peer| {
            let rule = json!({
                "action": action, "direction": direction, "protocol": "tcp", "peer": peer,
                "first_port": 80, "last_port": 89,
            });
            serde_json::from_value(rule).unwrap()
        };
        let text = ruleset(&[
            rule("deny", "in", Some("192.0.2.7/24")),
            rule("deny", "out", Some("2001:db8::/32")),
            rule("allow", "in", None),
        ]);
        let ports = "meta l4proto tcp th dport >= 80 th dport <= 89";
        let (inward, outward) = text.split_once("chain outward").unwrap();
        assert!(inward.contains(&format!(
            "ip saddr 192.0.2.0/24 {ports} drop\n{ports} goto deliver\n"
        )));
        assert!(outward.contains(&format!("ip6 daddr 2001:db8::/32 {ports} goto refuse\n")));
    }
}
