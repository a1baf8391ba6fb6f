//! Keeps a cache from growing without end.

use rustc_hash::FxHashMap;

/// Empties a cache that is large: code that is compiled again and again has ever new identities.
pub fn make_room<K, V>(cache: &mut FxHashMap<K, V>) -> &mut FxHashMap<K, V> {
    const MAX_CACHED: usize = 1 << 16;
    if cache.len() >= MAX_CACHED {
        cache.clear();
    }
    cache
}
