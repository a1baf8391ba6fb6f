//! The check of the Host header. Without it, any web site could point its own name at this machine (DNS rebinding)
//! and read the profiles through the user's browser.

use std::net::IpAddr;

use hyper::http::uri::Authority;

pub struct Hosts {
    /// Whether addresses other than loopback are fine. An address cannot be rebound.
    pub any_address: bool,
    pub names: Vec<String>,
}

impl Hosts {
    /// Any port will do, as a tunnel or a container may change it.
    pub fn allow(&self, header: &str) -> bool {
        let Some(host) = host_in(header) else { return false };
        let address = host.trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>();
        host == "localhost"
            || address.is_ok_and(|address| address.is_loopback() || self.any_address)
            || self.names.iter().any(|name| host_in(name).as_ref() == Some(&host))
    }
}

fn host_in(authority: &str) -> Option<String> {
    let parsed = authority.parse::<Authority>().ok().filter(|_| !authority.contains('@'))?;
    Some(parsed.host().to_ascii_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_and_the_given_names_pass() {
        let mut hosts = Hosts { any_address: false, names: vec!["Prof.example:8080".into()] };
        for host in ["localhost", "LOCALHOST:1", "127.0.0.1:7763", "[::1]:7763", "prof.example"] {
            assert!(hosts.allow(host), "{host}");
        }
        for host in ["", "other.example", "localhost.other.example", "127.0.0.1.example", "a@localhost", "192.0.2.1"] {
            assert!(!hosts.allow(host), "{host}");
        }
        hosts.any_address = true;
        assert!(hosts.allow("192.0.2.1:7763") && !hosts.allow("other.example"));
    }
}
