//! Tells most frees that their block was not sampled.

const SLOTS: usize = 1 << 16;

/// A set of addresses that may also claim some that it does not have.
pub struct Filter {
    /// Whether each count is above 0. This is all that a free reads, and it fits the processor's first-level cache.
    bits: [u8; SLOTS / 8],
    /// How many blocks have each slot. A count that reaches 255 stays there.
    counts: Box<[u8; SLOTS]>,
}

impl Default for Filter {
    fn default() -> Self {
        Self { bits: [0; SLOTS / 8], counts: bytemuck::zeroed_box() }
    }
}

/// Neighbouring blocks have neighbouring slots, which keeps the working set small.
#[inline(always)]
fn slot(block: usize) -> usize {
    (block / 16 + (block >> 21)) % SLOTS
}

impl Filter {
    #[inline(always)]
    pub fn may_have(&self, block: usize) -> bool {
        self.bits[slot(block) / 8] & 1 << (slot(block) % 8) != 0
    }

    pub fn insert(&mut self, block: usize) {
        let slot = slot(block);
        self.counts[slot] = self.counts[slot].saturating_add(1);
        self.bits[slot / 8] |= 1 << (slot % 8);
    }

    /// Only for a block that was inserted.
    pub fn remove(&mut self, block: usize) {
        let slot = slot(block);
        self.counts[slot] -= u8::from(self.counts[slot] < u8::MAX);
        self.bits[slot / 8] &= !(u8::from(self.counts[slot] == 0) << (slot % 8));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_has_every_block_until_that_is_removed() {
        let (mut filter, mut random) = (Filter::default(), fastrand::Rng::with_seed(1));
        let mut blocks = Vec::from_iter((0..100_000).map(|_| random.usize(..1 << 30) * 8));
        blocks.iter().for_each(|&block| filter.insert(block));
        let removed = blocks.split_off(1000);
        removed.iter().for_each(|&block| filter.remove(block));
        assert!(blocks.iter().all(|&block| filter.may_have(block)));
        assert!(removed.iter().filter(|&&block| filter.may_have(block)).count() < removed.len() / 50);
    }
}
