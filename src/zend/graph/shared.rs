//! Where opcache's shared memory lies. Most of what a snapshot reads outside the heap is there.

use std::fs::File;
use std::io::{BufRead, BufReader};

use crate::sys;

/// Its start and size, if there is any and `/proc` is in reach. It stays readable for as long as requests run.
pub(super) fn of_opcache() -> Option<(usize, usize)> {
    // SAFETY: the pointer is set at startup, when opcache moves PHP's own strings into its memory.
    let inside = unsafe { sys::zend_empty_string } as usize;
    let mut lines = BufReader::new(File::open("/proc/self/maps").ok()?).split(b'\n').map_while(Result::ok);
    lines.find_map(|line| {
        let mut words = line.split(|&byte| byte == b' ').map(str::from_utf8);
        let (start, end) = words.next()?.ok()?.split_once('-')?;
        let (start, end) = (usize::from_str_radix(start, 16).ok()?, usize::from_str_radix(end, 16).ok()?);
        let is_shared = matches!(words.next()?.ok()?.as_bytes(), [b'r', _, _, b's']);
        (start..end).contains(&inside).then_some(is_shared.then_some((start, end - start)))
    })?
}
