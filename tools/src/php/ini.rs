//! The lines of PHP's, FPM's and systemd's configuration files, with the place where each stands.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::text;

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub file: PathBuf,
    pub line: usize,
    /// Empty before the file's first section.
    pub section: String,
    pub key: String,
    /// Without its quotes and its comment.
    pub value: String,
}

impl Entry {
    /// `file:line`.
    pub fn place(&self) -> String {
        format!("{}:{}", text::path(&self.file), self.line)
    }
}

pub fn read(file: &Path) -> io::Result<Vec<Entry>> {
    Ok(parse(file, &String::from_utf8_lossy(&fs::read(file)?)))
}

fn parse(file: &Path, content: &str) -> Vec<Entry> {
    let mut section = "";
    let mut entries = Vec::new();
    for (text, line) in content.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..) {
        if let Some((name, _)) = text.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            section = name;
        } else if let Some((key, value)) = text.split_once('=').filter(|_| !text.starts_with([';', '#'])) {
            let (section, key) = (section.to_owned(), key.trim().to_owned());
            entries.push(Entry { file: file.to_owned(), line, section, key, value: unquote(value) });
        }
    }
    entries
}

/// Joins the quoted and the bare parts of a value, up to a comment.
pub fn unquote(value: &str) -> String {
    let mut plain = String::new();
    let mut kept = 0;
    let mut open = None;
    let mut letters = value.trim_start().chars().peekable();
    while let Some(letter) = letters.next() {
        match (open, letter) {
            (None, ';') => break,
            (None, '"' | '\'') => open = Some(letter),
            (Some(quote), _) if quote == letter => open = None,
            (Some('"'), '\\') => plain.push(letters.next_if(|next| "\\\"$".contains(*next)).unwrap_or('\\')),
            _ => plain.push(letter),
        }
        if open.is_some() || !letter.is_whitespace() {
            kept = plain.len();
        }
    }
    plain.truncate(kept);
    plain
}

/// The assignment that loads a Zend extension from any path.
pub fn load_line(extension: &Path) -> Vec<u8> {
    let mut line = b"zend_extension=\"".to_vec();
    for &byte in extension.as_os_str().as_bytes() {
        if b"\\\"$".contains(&byte) {
            line.push(b'\\');
        }
        line.push(byte);
    }
    line.push(b'"');
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_read_as_people_save_them() {
        let content =
            "\u{feff}a=1\r\n\r\n[www] ; pool\r\n ;b=2\r\n# c=3\r\n env[X] = \"x;y\" ; why\r\nd = 'p q'  \r\ne=";
        let entries = parse(Path::new("f"), content);
        let found: Vec<_> = entries.iter().map(|e| (e.line, &*e.section, &*e.key, &*e.value)).collect();
        assert_eq!(
            found,
            [(1, "", "a", "1"), (6, "www", "env[X]", "x;y"), (7, "www", "d", "p q"), (8, "www", "e", "")]
        );
    }

    #[test]
    fn any_path_survives_its_load_line() {
        let mut random = fastrand::Rng::with_seed(1);
        let letters: Vec<char> = "a/ ;=\"'\\${}é".chars().collect();
        for _ in 0..2000 {
            let path: String = (0..random.usize(1..12)).filter_map(|_| random.choice(&letters)).collect();
            let line = String::from_utf8(load_line(Path::new(&path))).unwrap();
            assert_eq!(parse(Path::new("f"), &line)[0].value, path);
        }
    }
}
