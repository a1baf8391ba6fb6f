//! A set of nodes that is quick to add to and to empty.

use crate::NodeId;

#[derive(Default)]
pub struct NodeSet {
    members: Vec<NodeId>,
    is_member: Vec<bool>,
}

impl NodeSet {
    #[inline]
    pub fn insert(&mut self, node: NodeId) {
        if self.is_member.len() <= node.index() {
            self.is_member.resize((node.index() + 1).next_power_of_two(), false);
        }
        if !std::mem::replace(&mut self.is_member[node.index()], true) {
            self.members.push(node);
        }
    }

    /// Empties the set, and gives its members in the order in which they came.
    pub fn drain(&mut self) -> impl ExactSizeIterator<Item = NodeId> {
        self.members.iter().for_each(|node| self.is_member[node.index()] = false);
        self.members.drain(..)
    }
}
