//! Where a function ends in its source. A profile has only the line on which it begins.

/// How many lines of a function are read, in search of its end.
const MAX_LINES: usize = 5000;

/// What the scanner is in the middle of.
enum Within {
    Code,
    /// A string, a comment or inline HTML, which this text ends. Only a string has escapes.
    Text {
        end: &'static str,
        has_escapes: bool,
    },
    /// A heredoc or nowdoc, by its label.
    Heredoc(String),
}

/// The last line of the function that is declared on line `first`, if its end can be found. Lines count from 1.
pub fn function_end(source: &[String], first: u32) -> Option<u32> {
    let lines = source.iter().zip(1..).skip((first as usize).checked_sub(1)?).take(MAX_LINES);
    let (mut within, mut depth) = (Within::Code, 0);
    for (line, number) in lines {
        let mut rest = if number == first { from_keyword(line) } else { line };
        if let Within::Heredoc(label) = &within {
            let after = rest.trim_start().strip_prefix(label).filter(|after| !after.starts_with(is_word));
            let Some(after) = after else { continue };
            (rest, within) = (after, Within::Code);
        }
        while let Some(c) = rest.chars().next() {
            let mut len = c.len_utf8();
            match within {
                Within::Text { has_escapes: true, .. } if c == '\\' => {
                    len += rest[1..].chars().next().map_or(0, char::len_utf8)
                }
                Within::Text { end, .. } if rest.starts_with(end) => (len, within) = (end.len(), Within::Code),
                Within::Text { .. } | Within::Heredoc(_) => {}
                Within::Code if rest.starts_with("//") || c == '#' && !rest.starts_with("#[") => {
                    len = rest.find("?>").unwrap_or(rest.len());
                }
                Within::Code => match (text_start(rest), c) {
                    (Some(start), _) => (len, within) = start,
                    (None, '(' | '[' | '{') => depth += 1,
                    // An arrow function ends with the expression or the list that holds it.
                    (None, ')' | ']' | '}' | ';' | ',') if depth == 0 => return Some(number),
                    (None, '}') if depth == 1 => return Some(number),
                    (None, ')' | ']' | '}') => depth -= 1,
                    _ => {}
                },
            }
            rest = &rest[len..];
        }
    }
    None
}

/// If text that is not code starts here: the length of its opening, and what it is.
fn text_start(code: &str) -> Option<(usize, Within)> {
    if let Some(rest) = code.strip_prefix("<<<") {
        return Some((code.len(), Within::Heredoc(rest.trim_matches(|c| !is_word(c)).to_owned())));
    }
    let delimiters = [("'", "'"), ("\"", "\""), ("`", "`"), ("/*", "*/"), ("?>", "<?")];
    let (start, end) = delimiters.into_iter().find(|(start, _)| code.starts_with(start))?;
    Some((start.len(), Within::Text { end, has_escapes: start == end }))
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// A line from its first `function` or `fn` on, or all of it if it has neither.
fn from_keyword(line: &str) -> &str {
    let found = ["function", "fn"].into_iter().flat_map(|keyword| line.match_indices(keyword));
    let is_whole = |&(at, word): &(usize, &str)| {
        !line[..at].ends_with(|c| is_word(c) || c == '$') && !line[at + word.len()..].starts_with(is_word)
    };
    found.filter(is_whole).min().map_or(line, |(at, _)| &line[at..])
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOURCE: &str = r#"class A {
    function long(
        int $a,
    ): array {
        $script = <<<'JS'
    };
    JSON };
    JS;
        $text = "\"}" . '}\\'; // }
        /* }
    } */ ?> it's } <?php
        return array_map(
            fn ($b) => $b + 1,
            $a,
        );
}
    function short() { return 2; }
    const SECRET = 1;
}"#;

    #[test]
    fn a_function_ends_at_its_own_brace_whatever_its_strings_and_its_indentation() {
        let source = Vec::from_iter(SOURCE.lines().map(str::to_owned));
        assert_eq!([2, 13, 17].map(|first| function_end(&source, first)), [16, 13, 17].map(Some));
        assert_eq!([0, 99].map(|first| function_end(&source, first)), [None; 2]);
    }

    #[test]
    fn any_text_gives_an_end_within_the_file_or_none() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces =
            ["fn", "{", "}", "(", ")", "'", "\"", "\\", "é", "<<<", "A", "/*", "*/", "?>", "<?", "#", "//", "\n"];
        for _ in 0..3000 {
            let text = String::from_iter((0..30).filter_map(|_| random.choice(pieces)));
            let source = Vec::from_iter(text.lines().map(str::to_owned));
            assert!(function_end(&source, 1).is_none_or(|last| last as usize <= source.len()));
        }
    }
}
