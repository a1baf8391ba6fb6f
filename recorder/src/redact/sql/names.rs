//! Tells from its place in a statement whether text in double quotes is a name, for dialects where it can be a string.

use super::{Dialect, is_among, is_word};

/// The keywords that the shape depends on.
#[derive(Clone, Copy, PartialEq)]
pub enum Keyword {
    Select,
    From,
    /// `JOIN` or `UPDATE`.
    BeforeTable,
    Into,
    Set,
    As,
    Distinct,
    /// `ORDER` or `GROUP`.
    BeforeBy,
    By,
    /// Begins a clause of expressions, such as `WHERE`.
    BeforeValues,
    /// Bare words after it can be values, as in `EXEC login ann, secret`.
    BeforeBareValues,
}

impl Keyword {
    #[inline]
    pub fn of(word: &[u8]) -> Option<Self> {
        let mut lower = [0; 10];
        let lower = lower.get_mut(..word.len())?;
        lower.iter_mut().zip(word).for_each(|(lower, byte)| *lower = byte | 0x20);
        Some(match &*lower {
            b"select" | b"delete" => Self::Select,
            b"from" => Self::From,
            b"join" | b"update" => Self::BeforeTable,
            b"into" => Self::Into,
            b"set" => Self::Set,
            b"as" => Self::As,
            b"distinct" => Self::Distinct,
            b"order" | b"group" => Self::BeforeBy,
            b"by" => Self::By,
            b"where" | b"values" | b"value" | b"having" | b"limit" | b"returning" => Self::BeforeValues,
            b"exec" | b"execute" | b"identified" => Self::BeforeBareValues,
            _ => return None,
        })
    }
}

/// The part of a statement that one level of parentheses is in.
#[derive(Clone, Copy, Default, PartialEq)]
enum Clause {
    #[default]
    Values,
    /// After `SELECT` or `DELETE`, where `FROM` leads to a table, as it does not in `TRIM(a FROM b)`.
    Select,
    /// After `INTO`, where a parenthesis opens a list of columns.
    Into,
    /// A list whose items each begin with a column: that of an `INSERT`, `SET` or `ORDER BY`.
    Columns,
}

/// What the next token is known to be.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Next {
    #[default]
    Anything,
    Table,
    Column,
    /// The right side of an operator.
    Operand,
}

#[derive(Default)]
pub struct Place {
    clause: Clause,
    outer: smallvec::SmallVec<[Clause; 16]>,
    last: Option<Keyword>,
    pub next: Next,
}

impl Place {
    /// For a word, and with `None` for a name or a literal.
    #[inline]
    pub fn pass_word(&mut self, keyword: Option<Keyword>) {
        let last = std::mem::replace(&mut self.last, keyword);
        (self.clause, self.next) = match keyword {
            Some(Keyword::Select) => (Clause::Select, Next::Anything),
            Some(Keyword::From) if self.clause == Clause::Select && last != Some(Keyword::Distinct) => {
                (Clause::Values, Next::Table)
            }
            Some(Keyword::BeforeTable) => (Clause::Values, Next::Table),
            Some(Keyword::Into) => (Clause::Into, Next::Table),
            Some(Keyword::Set) if last != Some(Keyword::As) => (Clause::Columns, Next::Column),
            Some(Keyword::By) if last == Some(Keyword::BeforeBy) => (Clause::Columns, Next::Column),
            Some(Keyword::As) => (self.clause, Next::Column),
            Some(Keyword::BeforeValues) => (Clause::Values, Next::Anything),
            _ => (self.clause, Next::Anything),
        };
    }

    #[inline]
    pub fn pass_punctuation(&mut self, byte: u8) {
        match byte {
            b'(' => {
                let is_columns = self.clause == Clause::Into;
                self.outer.push(if is_columns { Clause::Values } else { self.clause });
                self.clause = if is_columns { Clause::Columns } else { Clause::Values };
            }
            b')' => self.clause = self.outer.pop().unwrap_or_default(),
            _ => {}
        }
        self.last = None;
        self.next = match byte {
            b'.' => Next::Table,
            b'(' | b',' if self.clause == Clause::Columns => Next::Column,
            b'=' | b'<' | b'>' | b'|' | b'+' => Next::Operand,
            _ => Next::Anything,
        };
    }

    /// Whether `text`, which stood in double quotes before `rest`, is a name.
    pub fn is_name(&self, text: &[u8], rest: &[u8], dialect: Dialect) -> bool {
        let is_qualifier = matches!(rest, [b'.', next, ..] if !next.is_ascii_digit());
        match dialect {
            Dialect::Postgres | Dialect::Standard => true,
            _ if is_qualifier || self.next == Next::Table => true,
            // MySQL reads a string here unless a rare mode is on.
            Dialect::MySql => false,
            _ if self.next == Next::Operand => false,
            _ => (self.next == Next::Column || is_compared_with_a_value(rest)) && crate::redact::is_plain(text),
        }
    }
}

/// Whether `rest` begins like `= 1`, `IN (?` or `IS NULL`. A statement has no reason to compare two values.
fn is_compared_with_a_value(mut rest: &[u8]) -> bool {
    let mut has_operator = false;
    loop {
        rest = rest.trim_ascii_start();
        let word = &rest[..rest.iter().take_while(|byte| is_word(byte)).count()];
        let len = match rest {
            [b'0'..=b'9' | b'?' | b':' | b'\'', ..] | [b'-', b'0'..=b'9', ..] => return has_operator,
            [b'=' | b'<' | b'>' | b'!', ..] => 1,
            [b'(', ..] if has_operator => 1,
            _ if is_among(word, "IN IS NOT LIKE BETWEEN") => word.len(),
            _ => return has_operator && is_among(word, "NULL TRUE FALSE"),
        };
        (rest, has_operator) = (&rest[len..], true);
    }
}
