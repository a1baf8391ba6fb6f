//! How much memory a snapshot may use. It is outside `memory_limit`, but the system has limits too, and must not end
//! PHP because of us.

use std::fs;
use std::path::Path;

/// A small heap may have this much, as its tables of names do not shrink with it.
const FOR_ANY_HEAP: u64 = 16 << 20;
/// With less, a snapshot would see too little to be of use.
const LEAST: u64 = 2 << 20;

/// The bytes for the walk's tables: with those of the census and the names, at most half of the heap's size.
pub fn for_heap_of(used: u64) -> Option<usize> {
    let wanted = (used / 100 * 47).max(FOR_ANY_HEAP);
    // Tables are mapped at their full size, though only the pages that are written to take memory.
    let mapped = (used.saturating_mul(2) + 2 * FOR_ANY_HEAP) as usize;
    Vec::<u8>::new().try_reserve_exact(mapped).ok()?;
    let free = free_memory(Path::new("/proc"), Path::new("/sys/fs/cgroup"));
    Some(free.map_or(wanted, |free| wanted.min(free / 2))).filter(|&room| room >= LEAST).map(|room| room as usize)
}

/// The least that the machine, or any control group of this process, has left. Files in the page cache do not count as
/// used, since the kernel drops them first.
fn free_memory(proc: &Path, cgroups: &Path) -> Option<u64> {
    let read = |dir: &Path, name: &str| fs::read_to_string(dir.join(name)).ok();
    let machine = read(proc, "meminfo").and_then(|text| number_after(&text, "MemAvailable:")).map(|kb| kb << 10);
    let memberships = read(proc, "self/cgroup").unwrap_or_default();
    let groups = memberships.lines().filter_map(|line| match line.splitn(3, ':').collect::<Vec<_>>()[..] {
        [_, "", path] => Some((cgroups.to_owned(), path, ["memory.max", "anon"])),
        [_, "memory", path] => Some((cgroups.join("memory"), path, ["memory.limit_in_bytes", "total_rss"])),
        _ => None,
    });
    let left = groups.flat_map(|(root, path, [limit, used])| {
        Path::new(path.trim_start_matches('/')).ancestors().filter_map(move |group| {
            let dir = root.join(group);
            let limit: u64 = read(&dir, limit)?.trim().parse().ok()?;
            Some(limit.saturating_sub(number_after(&read(&dir, "memory.stat")?, used)?))
        })
    });
    left.chain(machine).min()
}

fn number_after(text: &str, key: &str) -> Option<u64> {
    text.split_whitespace().skip_while(|&word| word != key).nth(1)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn free_with(files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        free_memory(&root.path().join("proc"), &root.path().join("cgroup"))
    }

    #[test]
    fn the_tightest_limit_counts() {
        let machine = ("proc/meminfo", "MemTotal: 64 kB\nMemAvailable:      8 kB\n");
        assert_eq!((free_with(&[]), free_with(&[machine])), (None, Some(8192)));
        let unified = [
            machine,
            ("proc/self/cgroup", "0::/pod/php\n"),
            ("cgroup/pod/php/memory.max", "max\n"),
            ("cgroup/pod/memory.max", "5000\n"),
            ("cgroup/pod/memory.stat", "anon 3000\nfile 1900\n"),
        ];
        assert_eq!(free_with(&unified), Some(2000));
        // In a container, the group's own directory is mounted as the root.
        let first_version = [
            machine,
            ("proc/self/cgroup", "5:cpu:/docker/1\n4:memory:/docker/1\n"),
            ("cgroup/memory/memory.limit_in_bytes", "4000\n"),
            ("cgroup/memory/memory.stat", "rss 1\ntotal_rss 3000\n"),
        ];
        assert_eq!(free_with(&first_version), Some(1000));
    }
}
