//! The shape of an SQL statement: its words, with `?` for every literal. The dialect is not known, so the shape ends
//! in `...` wherever dialects disagree about what is a literal.

const MAX_LEN: usize = 1000;
/// In other statements a bare word can be a password, so only their first word is kept.
const WHOLE: [&str; 10] =
    ["SELECT", "INSERT", "UPDATE", "DELETE", "REPLACE", "WITH", "CALL", "SHOW", "DESCRIBE", "EXPLAIN"];
const NAMED: [&str; 18] = [
    "ALTER",
    "ANALYZE",
    "BEGIN",
    "COMMIT",
    "CREATE",
    "DROP",
    "GRANT",
    "LOCK",
    "PRAGMA",
    "RELEASE",
    "ROLLBACK",
    "SAVEPOINT",
    "SET",
    "START",
    "TRUNCATE",
    "UNLOCK",
    "USE",
    "VACUUM",
];
/// Double quotes hold a string in MySQL, and are taken for a name only after these words or beside a dot.
const BEFORE_A_TABLE: [&str; 4] = ["FROM", "JOIN", "INTO", "UPDATE"];

/// `None` if this is not recognisably SQL.
pub fn statement_shape(sql: &[u8]) -> Option<Vec<u8>> {
    let mut shaper = Shaper { rest: sql, shape: Vec::new(), last_word: b"" };
    let mut is_whole = true;
    while is_whole && !shaper.rest.is_empty() {
        is_whole = shaper.shape.len() < MAX_LEN && shaper.step().is_some();
    }
    let shape = shaper.shape.trim_ascii();
    let verb = shape.split(|byte| !is_word(byte)).find(|word| !word.is_empty())?;
    if is_among(verb, &WHOLE) {
        Some([shape, if is_whole { b"" } else { b" ..." }].concat())
    } else {
        is_among(verb, &NAMED).then(|| [verb, if verb == shape { b"" } else { b" ..." }].concat())
    }
}

fn is_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_'
}

fn is_among(word: &[u8], words: &[&str]) -> bool {
    words.iter().any(|known| word.eq_ignore_ascii_case(known.as_bytes()))
}

struct Shaper<'a> {
    rest: &'a [u8],
    shape: Vec<u8>,
    last_word: &'a [u8],
}

impl<'a> Shaper<'a> {
    /// Takes one token, or gives `None` where it is not safe to go on.
    fn step(&mut self) -> Option<()> {
        let has_quotes = |text: &[u8]| text.iter().any(|byte| b"'\"`$".contains(byte));
        match self.rest {
            [b'/', b'*', rest @ ..] => {
                let len = rest.windows(2).position(|pair| pair == b"*/" || pair == b"/*")?;
                // Comments nest in some dialects, and MySQL runs what is in `/*! */`.
                (rest[len] == b'*' && !(rest[0] == b'!' && has_quotes(&rest[..len]))).then_some(())?;
                self.rest = &rest[len + 2..];
                self.space();
            }
            [b'-', b'-', ..] | [b'#', ..] => {
                let is_surely_comment = self.rest.starts_with(b"-- ");
                (!has_quotes(self.take(|&byte| byte != b'\n')) || is_surely_comment).then_some(())?;
            }
            [b'\'', ..] => {
                let prefix = self.shape.iter().rev().take_while(|byte| is_word(byte)).count();
                let word = self.shape.len() - prefix;
                // Not Oracle's q'[...]', nor an apostrophe in a [name].
                (prefix == 0 || is_among(&self.shape[word..], &["B", "E", "N", "X"])).then_some(())?;
                self.shape.truncate(word);
                self.quoted()?;
                self.literal();
            }
            [quote @ (b'"' | b'`'), ..] => {
                let follows_keyword =
                    is_among(self.last_word, &BEFORE_A_TABLE) && self.shape.trim_ascii_end().ends_with(self.last_word);
                let text = self.quoted()?;
                let is_name =
                    *quote == b'`' || follows_keyword || self.shape.ends_with(b".") || self.rest.starts_with(b".");
                if is_name && text[1..text.len() - 1].iter().all(is_word) {
                    self.shape.extend(text)
                } else {
                    self.literal()
                }
            }
            [b'0'..=b'9' | b'?', rest @ ..] | [b'$', b'0'..=b'9', rest @ ..] => {
                self.rest = rest;
                self.take(|byte| is_word(byte) || *byte == b'.');
                self.literal();
            }
            [b';', rest @ ..] => self.rest = Some(rest.trim_ascii()).filter(|rest| rest.is_empty())?,
            [first, ..] if is_word(first) => {
                self.last_word = self.take(is_word);
                self.shape.extend(self.last_word);
            }
            [first, ..] if first.is_ascii_whitespace() => {
                self.take(u8::is_ascii_whitespace);
                self.space();
            }
            [first, rest @ ..] if first.is_ascii_punctuation() && !b"$\\".contains(first) => {
                self.rest = rest;
                self.shape.push(*first);
                self.drop_repeat(b"(?)");
            }
            _ => return None,
        }
        Some(())
    }

    fn take(&mut self, wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
        let (taken, rest) = self.rest.split_at(self.rest.iter().take_while(|byte| wanted(byte)).count());
        self.rest = rest;
        taken
    }

    /// Takes text with its quotes. A backslash escapes the closing quote in some dialects only.
    fn quoted(&mut self) -> Option<&'a [u8]> {
        let (text, quote) = (self.rest, self.rest[0]);
        let mut len = 0;
        while text.get(len) == Some(&quote) {
            len += 2 + text[len + 1..].iter().position(|&byte| byte == quote)?;
            let backslashes = text[..len - 1].iter().rev().take_while(|&&byte| byte == b'\\').count();
            backslashes.is_multiple_of(2).then_some(())?;
        }
        self.rest = &text[len..];
        Some(&text[..len])
    }

    fn space(&mut self) {
        if !self.shape.ends_with(b" ") {
            self.shape.push(b' ');
        }
    }

    fn literal(&mut self) {
        let before_sign = self.shape.strip_suffix(b"-").and_then(|shape| shape.trim_ascii_end().last());
        if before_sign.is_some_and(|byte| b"(,=<>".contains(byte)) {
            self.shape.pop();
        }
        self.shape.push(b'?');
        self.drop_repeat(b"?");
    }

    /// Makes `item, item` one, so that lists of any length have the same shape.
    fn drop_repeat(&mut self, item: &[u8]) {
        let list = self.shape.strip_suffix(item).and_then(|shape| shape.trim_ascii_end().strip_suffix(b","));
        if let Some(list) = list.map(<[u8]>::trim_ascii_end).filter(|list| list.ends_with(item)) {
            self.shape.truncate(list.len());
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn shape(sql: &str) -> String {
        String::from_utf8(super::statement_shape(sql.as_bytes()).unwrap_or_default()).unwrap()
    }

    #[test]
    fn literals_become_question_marks() {
        for (sql, expected) in [
            ("SELECT *\r\n  FROM wp_posts WHERE ID = 42;", "SELECT * FROM wp_posts WHERE ID = ?"),
            ("select a1 from `t` where b in (1, -2.5e3,'x''y', 0xFF)", "select a1 from `t` where b in (?)"),
            ("/* ann */ INSERT INTO t VALUES (1,N'a'), (2,\"b\") -- it's", "INSERT INTO t VALUES (?)"),
            (
                "SELECT \"u\".\"id\" FROM \"u\" WHERE a = :a OR b = $1",
                "SELECT \"u\".\"id\" FROM \"u\" WHERE a = :a OR b = ?",
            ),
        ] {
            assert_eq!(shape(sql), expected);
        }
    }

    #[test]
    fn doubtful_text_is_dropped() {
        for (sql, expected) in [
            (r"SELECT 'a\' OR b = 'secret'", "SELECT ..."),
            ("SELECT $x$ secret $x$", "SELECT ..."),
            ("SELECT q'[it's secret]'", "SELECT q ..."),
            ("SELECT 1; SET PASSWORD = secret", "SELECT ? ..."),
            ("ALTER USER ann IDENTIFIED BY secret", "ALTER ..."),
            ("secret", ""),
        ] {
            assert_eq!(shape(sql), expected);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_quoted_value_survives(values in prop::collection::vec("(secret|[ '\"`\\\\#$;*/\n-]){0,8}", 1..4), mysql: bool) {
            let escape = |value: &String| match mysql {
                true => value.replace('\\', r"\\").replace('\'', r"\'"),
                false => value.replace('\'', "''"),
            };
            let conditions = Vec::from_iter(values.iter().map(|value| format!("a = '{}'", escape(value))));
            let shape = shape(&format!("SELECT b FROM t WHERE {}", conditions.join(" OR ")));
            prop_assert!(shape.starts_with("SELECT b FROM t WHERE a =") && !shape.contains("secret"), "{}", shape);
        }

        #[test]
        fn any_text_has_a_bounded_shape(sql in "SELECT [ -~\n]{0,2000}") {
            prop_assert!(shape(&sql).len() <= sql.len() + 4);
        }
    }
}
