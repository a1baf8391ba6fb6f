//! Reads a statement token by token, and writes its shape.

use memchr::{memchr, memchr2, memmem};

use super::Dialect::{self, MySql, Postgres, SqlServer, Sqlite, Unknown};
use super::names::{Keyword, Next, Place};
use super::{is_among, is_word};
use crate::redact::MAX_TEXT;

const MAX_LEN: usize = 1000;
const MAX_NAME: usize = 128;

/// Its methods give `None` where it is not safe to go on.
pub struct Shaper<'a> {
    rest: &'a [u8],
    dialect: Dialect,
    shape: Vec<u8>,
    place: Place,
    /// The length of the shape just after its first string.
    first_string: Option<usize>,
}

impl<'a> Shaper<'a> {
    /// The shape, and whether it stands for the whole statement.
    pub fn run(sql: &'a [u8], dialect: Dialect) -> (Vec<u8>, bool) {
        let rest = sql.strip_prefix(b"\xef\xbb\xbf").unwrap_or(sql);
        let shape = Vec::with_capacity(sql.len().min(MAX_LEN));
        let mut shaper = Self { rest, dialect, shape, place: Place::default(), first_string: None };
        let mut is_whole = true;
        while is_whole && !shaper.rest.is_empty() {
            is_whole = shaper.shape.len() < MAX_LEN && shaper.step().is_some();
        }
        let mut shape = shaper.shape;
        shape.truncate(shape.iter().rposition(|byte| !b" ,".contains(byte)).map_or(0, |last| last + 1));
        (shape, is_whole && sql.len() < MAX_TEXT)
    }

    #[inline]
    fn step(&mut self) -> Option<()> {
        match self.rest {
            [b'a'..=b'z' | b'A'..=b'Z' | b'_' | 0x80.., ..] => self.word()?,
            [b' ' | b'\t'..=b'\r', rest @ ..] => {
                self.rest = rest;
                self.space();
            }
            [b'0'..=b'9' | b'?', ..] | [b'$', b'0'..=b'9', ..] => self.number(),
            [b'.', b'0'..=b'9', ..] if !self.shape.last().is_some_and(is_word) => self.number(),
            [b'\'', ..] => self.string()?,
            [b'"', ..] => {
                let text = self.quoted(b'"')?;
                self.name(text, self.place.is_name(&text[1..text.len() - 1], self.rest, self.dialect));
            }
            [b'`', ..] => {
                matches!(self.dialect, MySql | Sqlite | Unknown).then_some(())?;
                self.quoted(b'`').map(|text| self.name(text, true))?;
            }
            [b'[', ..] if matches!(self.dialect, SqlServer | Sqlite) => {
                self.quoted(b']').map(|text| self.name(text, true))?;
            }
            [b'/', b'*', ..] => self.block_comment()?,
            [b'-', b'-', rest @ ..] => {
                // MySQL reads `--1` as two signs.
                let is_spaced = rest.first().is_none_or(u8::is_ascii_whitespace);
                (is_spaced || !matches!(self.dialect, MySql | Unknown)).then_some(())?;
                self.line_comment()?;
            }
            [b'#', ..] if self.dialect == MySql => self.line_comment()?,
            [b'#', rest @ ..] => {
                let is_operator = self.dialect == Postgres || matches!(rest, [b'>' | b'-', ..]);
                let is_table = self.dialect == SqlServer || self.place.next == Next::Table;
                (is_operator || is_table && rest.first().is_some_and(|it| is_word(it) || *it == b'#')).then_some(())?;
                self.rest = rest;
                self.shape.push(b'#');
            }
            [b'$', ..] if self.dialect == Postgres => self.dollar_string()?,
            [b';', rest @ ..] => {
                self.rest = rest.trim_ascii();
                (self.rest.is_empty() || self.shape.is_empty()).then_some(())?;
            }
            [first, rest @ ..] if first.is_ascii_punctuation() && !matches!(first, b'$' | b'\\') => {
                self.rest = rest;
                self.shape.push(*first);
                self.place.pass_punctuation(*first);
                if *first == b')' {
                    self.drop_repeated_row();
                }
            }
            _ => return None,
        }
        Some(())
    }

    fn take(&mut self, len: usize) -> &'a [u8] {
        let (taken, rest) = self.rest.split_at(len);
        self.rest = rest;
        taken
    }

    #[inline]
    fn word(&mut self) -> Option<()> {
        let mut len = self.rest.iter().position(|byte| !is_word(byte)).unwrap_or(self.rest.len());
        if self.rest.get(len).is_some_and(|&byte| byte >= 0x80 || byte == b'$') {
            len = self.rest.iter().take_while(|&byte| is_word(byte) || *byte >= 0x80 || *byte == b'$').count();
            // Typographic quotes are no letters, and two dollar signs could begin a string.
            let word = str::from_utf8(&self.rest[..len]).ok().filter(|word| word.matches('$').count() < 2)?;
            word.chars().all(|it| it.is_ascii() || it.is_alphanumeric()).then_some(())?;
        }
        let word = self.take(len);
        if self.rest.first() == Some(&b'\'') {
            // Oracle's q'[...]' has quotes of its own choice.
            (!is_among(word, "Q NQ")).then_some(())?;
            if word[0] == b'_' || is_among(word, "B E N X") {
                return self.string();
            }
        }
        let keyword = Keyword::of(word);
        self.shape.extend_from_slice(&word[..word.len().min(MAX_NAME)]);
        self.place.pass_word(keyword);
        (keyword != Some(Keyword::BeforeBareValues) && word.len() <= MAX_NAME).then_some(())
    }

    /// A number or a numbered placeholder.
    fn number(&mut self) {
        let is_part = |pair: &[u8]| is_word(&pair[1]) || matches!(pair, [_, b'.'] | [b'e' | b'E', b'+' | b'-']);
        let len = 1 + self.rest.windows(2).take_while(|pair| is_part(pair)).count();
        // The sign belongs to the number only before a digit, and not in `0xFE--comment`.
        let is_dangling = matches!(self.rest[len - 1], b'+' | b'-');
        self.take(len - usize::from(is_dangling));
        self.literal();
    }

    fn string(&mut self) -> Option<()> {
        self.quoted(b'\'')?;
        self.literal();
        self.first_string = self.first_string.or(Some(self.shape.len()));
        // A word that touches the string is more of a value whose apostrophe was not escaped.
        (!self.rest.first().is_some_and(is_word)).then_some(())
    }

    /// PostgreSQL's `$tag$text$tag$`.
    fn dollar_string(&mut self) -> Option<()> {
        let len = 2 + self.rest[1..].iter().take_while(|byte| is_word(byte)).count();
        let tag = self.rest.get(..len).filter(|tag| tag.ends_with(b"$"))?;
        self.take(memmem::find(&self.rest[len..], tag)? + 2 * len);
        self.literal();
        Some(())
    }

    /// Takes text with its quotes. Within it, the closing quote is written twice.
    fn quoted(&mut self, closing: u8) -> Option<&'a [u8]> {
        let (text, mut len) = (self.rest, 0);
        while len == 0 || text.get(len) == Some(&closing) {
            let Some(found) = memchr(closing, &text[len + 1..]) else {
                // A quote is missing or stray, so what seemed to lie between strings may have been within one.
                self.shape.truncate(self.first_string.unwrap_or(usize::MAX));
                return None;
            };
            len += found + 2;
            // Whether a backslash escapes the quote depends on settings. In GBK, Big5 and Shift JIS, a backslash, a
            // backtick or a bracket can also be the second byte of a character.
            let backslashes = text[..len - 1].iter().rev().take_while(|&&byte| byte == b'\\').count();
            let may_be_second_byte = text[len - 2 - backslashes] >= 0x80
                && (backslashes > 0 || closing >= 0x40 && str::from_utf8(&text[..len]).is_err());
            (backslashes.is_multiple_of(2) && !may_be_second_byte).then_some(())?;
        }
        Some(self.take(len))
    }

    fn name(&mut self, quoted: &[u8], is_name: bool) {
        let text = &quoted[1..quoted.len() - 1];
        let is_part = |it: char| it.is_alphanumeric() || "_$# -".contains(it);
        let is_usual = || text.iter().all(is_word) || str::from_utf8(text).is_ok_and(|it| it.chars().all(is_part));
        if is_name && text.len() <= MAX_NAME && is_usual() {
            self.shape.extend_from_slice(quoted);
            self.place.pass_word(None);
        } else {
            self.literal();
        }
    }

    fn line_comment(&mut self) -> Option<()> {
        self.take(memchr2(b'\n', b'\r', self.rest).unwrap_or(self.rest.len()));
        // A carriage return by itself ends the comment in some dialects only.
        matches!(self.rest, [] | [b'\r'] | [b'\n', ..] | [b'\r', b'\n', ..]).then_some(())
    }

    fn block_comment(&mut self) -> Option<()> {
        let (mut depth, mut len) = (1, 2);
        while depth > 0 {
            len += self.rest[len..].windows(2).position(|pair| pair == b"*/" || pair == b"/*")?;
            if self.rest[len] == b'/' {
                // Comments nest in these two, and in some modes and versions of others.
                matches!(self.dialect, Postgres | SqlServer).then_some(())?;
            }
            depth += if self.rest[len] == b'/' { 1 } else { -1 };
            len += 2;
        }
        // MySQL runs what is in `/*! */`, and MariaDB what is in `/*M! */`, so a string in there can hide the end.
        let comment = self.take(len);
        let may_run = matches!(comment[2..], [b'!' | b'+', ..] | [b'M', b'!', ..]);
        (!may_run || !comment.iter().any(|byte| b"'\"`#".contains(byte))).then(|| self.space())
    }

    #[inline]
    fn space(&mut self) {
        if self.shape.last().is_some_and(|&last| last != b' ') {
            self.shape.push(b' ');
        }
    }

    /// Writes `?`, unless it would repeat the item before it, so that lists of any length have the same shape.
    fn literal(&mut self) {
        self.place.pass_word(None);
        let before_sign = self.shape.strip_suffix(b"-").and_then(|shape| shape.trim_ascii_end().last());
        if before_sign.is_some_and(|byte| b"(,=<>".contains(byte)) {
            self.shape.pop();
        }
        match self.shape[..] {
            [.., b'?', b','] => self.shape.truncate(self.shape.len() - 1),
            [.., b'?', b',', b' '] | [.., b'?', b' ', b','] => self.shape.truncate(self.shape.len() - 2),
            [.., b'?', b' ', b',', b' '] => self.shape.truncate(self.shape.len() - 3),
            _ => self.shape.push(b'?'),
        }
    }

    /// Makes `(?, NULL), (?, NULL)` one row.
    fn drop_repeated_row(&mut self) {
        let Some(start) = self.shape.iter().rposition(|&byte| byte == b'(') else { return };
        let (before, row) = self.shape.split_at(start);
        let list = before.trim_ascii_end().strip_suffix(b",").map(<[u8]>::trim_ascii_end);
        if let Some(list) = list.filter(|list| list.ends_with(row)) {
            self.shape.truncate(list.len());
        }
    }
}
