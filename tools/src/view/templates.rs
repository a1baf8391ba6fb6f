//! Leads from a compiled Blade view back to its template, which is what the user wrote and can change.

use std::os::unix::ffi::OsStrExt;
use std::{ffi::OsStr, fs};

use prof_profile::{SourceFile, Stamp};

use super::source::{lines_of, read_source};

pub(super) struct Template {
    pub file: SourceFile,
    /// For each line of the compiled file, from line 1, the template's line; 0 if it is not known.
    lines: Vec<u32>,
}

impl Template {
    /// `None` unless this is a compiled template that is still here as it ran.
    pub fn of(compiled: &SourceFile, map_path: impl Fn(&[u8]) -> Vec<u8>) -> Option<Self> {
        let code = is_named_by_hash(&compiled.path).then(|| read_source(compiled).ok())??;
        let path = map_path(blade_path(&code)?.as_bytes());
        let source = unchanged_since(&path, &compiled.path);
        let lines = source.as_ref().map(|(_, template)| blade_lines(&code, template)).unwrap_or_default();
        Some(Self { file: SourceFile { path, stamp: source.map(|(stamp, _)| stamp) }, lines })
    }

    pub fn line(&self, compiled: u32) -> u32 {
        compiled.checked_sub(1).and_then(|index| self.lines.get(index as usize)).copied().unwrap_or(0)
    }
}

/// Blade names a compiled file by a hash of the template's path.
pub(super) fn is_named_by_hash(path: &[u8]) -> bool {
    let stem = path.rsplit(|&byte| byte == b'/').next().and_then(|name| name.strip_suffix(b".php"));
    stem.is_some_and(|stem| stem.len() >= 32 && stem.iter().all(u8::is_ascii_hexdigit))
}

/// The template, if it is no newer than the file that was compiled from it. Blade judges by the same rule.
fn unchanged_since(template: &[u8], compiled: &[u8]) -> Option<(Stamp, Vec<String>)> {
    let stamp = |path| Stamp::of(&fs::metadata(OsStr::from_bytes(path)).ok().filter(fs::Metadata::is_file)?);
    let (own, compiled) = (stamp(template)?, stamp(compiled)?);
    let content = (own.modified_ns <= compiled.modified_ns).then(|| fs::read(OsStr::from_bytes(template)).ok())??;
    Some((own.of_content(&content), lines_of(&content)))
}

/// Blade ends a file with `<?php /**PATH /app/cart.blade.php ENDPATH**/ ?>`.
fn blade_path(code: &[String]) -> Option<&str> {
    Some(code.last()?.rsplit_once("/**PATH ")?.1.split_once(" ENDPATH**/")?.0)
}

/// Blade keeps no map, adds lines and drops some, but it keeps the words of each line and their order. So each
/// compiled line is matched with the next template line whose words it all holds.
fn blade_lines(code: &[String], template: &[String]) -> Vec<u32> {
    /// How many template lines in a row may have left no trace.
    const REACH: usize = 40;
    let template = without_comments(template);
    let wanted = template.iter().zip(1..).map(|(line, number)| (words(line, true), number));
    let wanted = Vec::from_iter(wanted.filter(|(words, _)| !words.is_empty()));
    let (mut next, mut current) = (0, 1);
    let locate = |line: &String| {
        let has = words(line, false);
        let mut ahead = wanted[next..].iter().take(REACH);
        if let Some(skipped) = ahead.position(|(words, _)| words.iter().all(|word| has.contains(word))) {
            (next, current) = (next + skipped + 1, wanted[next + skipped].1);
        }
        current
    };
    code.iter().map(locate).collect()
}

fn without_comments(template: &[String]) -> Vec<String> {
    let whole = template.join("\n");
    let mut parts = whole.split("{{--");
    let mut kept = parts.next().unwrap_or_default().to_owned();
    for (comment, rest) in parts.map(|part| part.split_once("--}}").unwrap_or(("", part))) {
        kept.extend(comment.matches('\n').chain([rest]));
    }
    kept.split('\n').map(str::to_owned).collect()
}

/// The words of a line. A template's `@directives` do not outlast the compiler, and can be left out.
fn words(line: &str, without_directives: bool) -> Vec<&str> {
    let words = line.split(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | '$' | '@'));
    words.filter(|word| !(word.is_empty() || without_directives && word.contains('@'))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blade_lines_are_found_past_comments_and_added_lines() {
        let template = "@extends('layout')\n{{-- a\nb --}}\n@foreach ($books as $book)\n{{ $book->title }}\n\
                        {{ $book->author->name }}\n@endforeach\n{{ $book->title }}";
        let code = "\n<?php $__currentLoopData = $books; foreach($__currentLoopData as $book): ?>\n\
                    <?php echo e($book->title); ?>\n\n<?php echo e($book->author->name); ?>\n\n<?php endforeach; ?>\n\
                    <?php echo e($book->title); ?>";
        let lines = blade_lines(&lines_of(code.as_bytes()), &lines_of(template.as_bytes()));
        assert_eq!([1, 2, 4, 7].map(|index| lines[index]), [4, 5, 6, 8]);
    }
}
