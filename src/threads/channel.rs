//! Receiving on a thread of ours, which must touch no thread-local: libc would call `malloc` to make it.

use crossbeam_channel::Receiver;

/// The messages that are there now.
pub fn arrived<T>(channel: &Receiver<T>) -> impl Iterator<Item = T> {
    // Other kinds of channel use a thread-local here. Inlined, its address would be fetched ahead of the caller's loop.
    #[inline(never)]
    fn next<T>(channel: &Receiver<T>) -> Option<T> {
        channel.try_recv().ok()
    }
    std::iter::from_fn(|| next(channel))
}
