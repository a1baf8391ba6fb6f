//! The check of who has connected. Every user of a machine can reach loopback, but profiles are private.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};

use prof_profile::dir;

/// Whether a connection over loopback comes from this user, the one who ran `sudo`, or root.
pub fn is_ours(client: SocketAddr, server: SocketAddr) -> bool {
    let behind_sudo = std::env::var("SUDO_UID").ok().and_then(|user| user.parse().ok());
    // A table that changes while it is read may skip a row.
    let owner = (0..3).find_map(|_| owner(client, server));
    owner.is_some_and(|owner| owner == dir::current_user() || Some(owner) == behind_sudo || owner == 0)
}

/// The user who made the client's socket. One that was made for IPv6 may have connected over IPv4.
fn owner(client: SocketAddr, server: SocketAddr) -> Option<u32> {
    [("/proc/net/tcp", false), ("/proc/net/tcp6", true)].into_iter().find_map(|(table, is_v6)| {
        let ends = [client, server].map(|end| as_listed(end, is_v6));
        BufReader::new(File::open(table).ok()?).lines().map_while(Result::ok).find_map(|row| {
            let [_, near, far, _, _, _, _, user, _, inode, ..] = Vec::from_iter(row.split_whitespace())[..] else {
                return None;
            };
            // A socket that has been closed has no inode, and is listed as root's.
            user.parse().ok().filter(|_| ends == [near, far] && inode != "0")
        })
    })
}

/// The kernel prints an address as 32-bit words in the machine's byte order.
fn as_listed(end: SocketAddr, is_v6: bool) -> String {
    let bytes = match end.ip() {
        IpAddr::V4(ip) if is_v6 => ip.to_ipv6_mapped().octets().to_vec(),
        IpAddr::V4(ip) => ip.octets().to_vec(),
        IpAddr::V6(ip) => ip.octets().to_vec(),
    };
    let words = bytes.as_chunks().0.iter().map(|&word| format!("{:08X}", u32::from_ne_bytes(word)));
    format!("{}:{:04X}", String::from_iter(words), end.port())
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_connection_has_its_owner_until_it_is_closed() {
        let has_v6 = TcpListener::bind("[::1]:0").is_ok();
        let routes = [("127.0.0.1", "127.0.0.1"), ("127.0.0.1", "::ffff:127.0.0.1"), ("::1", "::1")];
        for (bound, asked) in routes.into_iter().filter(|(_, asked)| has_v6 || !asked.contains(':')) {
            let listener = TcpListener::bind((bound, 0)).unwrap();
            let server = listener.local_addr().unwrap();
            let stream = TcpStream::connect((asked, server.port())).unwrap();
            let (_accepted, client) = listener.accept().unwrap();
            assert!(is_ours(client, server), "{asked}");
            drop(stream);
            assert!(!is_ours(client, server), "{asked}");
        }
    }
}
