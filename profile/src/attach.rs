//! What `prof attach` and a process with `allow_attach` say to each other.
//!
//! The command connects to the abstract Unix socket [`socket_name`], writes a [`Request`], and shuts its side down.
//! The process checks the peer's user, writes a [`Reply`] and closes. From then until the duration is over, the
//! request that is running and each one that starts leaves a profile in the reply's directory, under the given run.
//! With the mode `Heap`, the running request instead leaves one snapshot, as soon as it can within that duration.

use std::io::{self, Read, Write};

use prost::Message;

use crate::Mode;

const MAX_MESSAGE_LEN: u64 = 16 << 10;

/// `pid` is the id that the process itself sees, which differs inside a container.
pub fn socket_name(pid: u32) -> String {
    format!("prof-attach-{pid}")
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Request {
    #[prost(enumeration = "Mode", tag = "1")]
    pub mode: i32,
    #[prost(uint64, tag = "2")]
    pub duration_ns: u64,
    /// Becomes [`crate::Summary::run`].
    #[prost(string, tag = "3")]
    pub run: String,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Reply {
    /// Why the request was refused; empty if it was taken.
    #[prost(string, tag = "1")]
    pub refusal: String,
    /// Where the profiles go, as the process sees it.
    #[prost(bytes, tag = "2")]
    pub dir: Vec<u8>,
}

pub fn send(message: &impl Message, mut peer: impl Write) -> io::Result<()> {
    peer.write_all(&message.encode_to_vec())
}

/// Reads until the peer has shut its side down.
pub fn receive<M: Message + Default>(peer: impl Read) -> io::Result<M> {
    let mut bytes = Vec::new();
    peer.take(MAX_MESSAGE_LEN).read_to_end(&mut bytes)?;
    M::decode(&*bytes).map_err(io::Error::other)
}
