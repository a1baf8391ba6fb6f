//! A trace across switches of fibers, and the tracers of the profiles that are paused while other fibers run.

use std::sync::Arc;

use prof_profile::NodeId;
use prof_recorder::FIBER;
use prof_vm::Frame;
use prof_zend::Live;

use super::hooks::{self, with_tracer};
use super::tracer::Tracer;
use crate::modes::call_tree::{Cursor, Position, ROOT};
use crate::session::{RunningProfile, Switching};

impl Tracer {
    /// A `Fiber` needs nothing, as a call ends straight after each switch. An event loop in C may wait without any.
    pub fn switch(&mut self, &Switching { switch, from, to, next }: &Switching) {
        if switch.is_native && self.cursor.entries.len() > 1 {
            return;
        }
        self.read_clock();
        if !switch.is_native && !switch.shows_stack() {
            self.starters.insert(from, self.cursor.entries.clone());
        }
        match (self.starters.remove(&to), next) {
            (_, Some(top)) => self.cursor.rebuild(top.stack()),
            (Some(entries), None) => self.cursor.entries = entries,
            (None, None) => {
                self.cursor.entries.truncate(1);
                let node = self.cursor.engine_function(FIBER).map(|function| self.cursor.named_child(ROOT, function));
                node.inspect(|&node| self.cursor.push(Cursor::NO_FRAME, Position::of(node)));
            }
        }
        self.publish();
    }

    /// The node of a stack that is not running.
    pub fn node_of(&mut self, top: Frame<Live>) -> Option<NodeId> {
        let outermost = self.cursor.entries[..1].to_vec();
        let running = std::mem::replace(&mut self.cursor.entries, outermost);
        self.cursor.rebuild(top.stack());
        let node = self.cursor.top().position.node();
        self.cursor.entries = running;
        node.checked_sub(1).map(NodeId)
    }
}

prof_zend::per_thread! {
    /// Sorted by the address of the profile.
    fn with_paused: Vec<(usize, Box<Tracer>)> = Vec::new()
}

pub fn set_running(profile: &Arc<RunningProfile>, is_running: bool) {
    let address = Arc::as_ptr(profile) as usize;
    with_paused(|paused| match (paused.binary_search_by_key(&address, |(address, _)| *address), is_running) {
        (Ok(at), true) => {
            hooks::replace(Some(*paused.remove(at).1));
            with_tracer(Tracer::skip_pause);
        }
        (Err(at), false) => hooks::replace(None).into_iter().for_each(|it| paused.insert(at, (address, Box::new(it)))),
        _ => {}
    });
}

pub fn is_any_paused() -> bool {
    with_paused(|paused| paused.is_empty()) == Some(false)
}

/// For a forked child.
pub fn abandon() {
    with_paused(|paused| std::mem::forget(std::mem::take(paused)));
}
