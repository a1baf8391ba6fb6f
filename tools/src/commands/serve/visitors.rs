//! The check of who has connected. Every user of a machine can reach loopback, but profiles are private.

use std::net::SocketAddr;

use procfs_core::net::TcpNetEntries;
use procfs_core::{ExplicitSystemInfo, FromReadSI};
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
    let is_little_endian = cfg!(target_endian = "little");
    // Only the byte order matters for this table.
    let system = ExplicitSystemInfo { boot_time_secs: 0, ticks_per_second: 0, page_size: 0, is_little_endian };
    let plain = |end: SocketAddr| (end.ip().to_canonical(), end.port());
    ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().find_map(|table| {
        let mut sockets = TcpNetEntries::from_file(table, &system).ok()?.0.into_iter();
        // A socket that has been closed has no inode, and is listed as root's.
        let socket = sockets.find(|it| {
            [it.local_address, it.remote_address].map(plain) == [client, server].map(plain) && it.inode != 0
        });
        socket.map(|socket| socket.uid)
    })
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
