//! The shapes of names that a program builds from its data: cache keys, hooks, routes and patterns.

use super::words::{ends_in_a_word, is_plain};

const MAX_LEN: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub enum Numbers {
    /// For a literal of the source, whose numbers are part of the name.
    Keep,
    /// For a name that is built at run time, whose numbers are ids.
    Fold,
}

/// Appends `name` with `*` for its ids and token-like parts, such as `user:*:cart` or `transient_feed_*`.
pub fn push_name_shape(shape: &mut Vec<u8>, name: &[u8], numbers: Numbers) {
    let is_separator = |byte: &u8| matches!(byte, b':' | b'/' | b'\\' | b' ' | b'|' | b'=' | b'{' | b'}' | b'?' | b'&');
    let end = shape.len() + MAX_LEN;
    // Several values in a row are one.
    let mut follows_id = false;
    for part in name.split_inclusive(is_separator) {
        let (text, separator) = part.split_at(part.len() - usize::from(part.last().is_some_and(is_separator)));
        let start = shape.len();
        let has_id = |text: &[u8]| text.split(is_joint).any(is_id);
        let is_number = text.len() > 3 && text.iter().all(u8::is_ascii_digit);
        let is_kept = !(is_number || numbers == Numbers::Fold && has_id(text)) && is_plain(text);
        if is_kept {
            shape.extend_from_slice(text);
        } else {
            let prefix = words_before_the_value(text);
            if follows_id && prefix.is_empty() {
                shape.pop();
            } else {
                shape.extend_from_slice(prefix);
                shape.push(b'*');
            }
        }
        follows_id = !is_kept;
        if shape.len() > end {
            shape.truncate(start);
            return shape.push(b'*');
        }
        shape.extend_from_slice(separator);
    }
}

fn is_joint(byte: &u8) -> bool {
    matches!(byte, b'_' | b'-' | b'.')
}

/// Words such as `v2`, `oauth2` and `h1` are no ids.
fn is_id(word: &[u8]) -> bool {
    let digits = word.iter().filter(|byte| byte.is_ascii_digit()).count();
    digits > 0 && (digits > 2 || word[0].is_ascii_digit())
}

/// The `session_` of `session_x7Kq9ZpL2`. The beginning of an address or of a token is none.
fn words_before_the_value(text: &[u8]) -> &[u8] {
    if !text.iter().all(|byte| byte.is_ascii_alphanumeric() || is_joint(byte)) {
        return b"";
    }
    let letters = text.iter().take_while(|byte| byte.is_ascii_alphabetic() || is_joint(byte)).count();
    let ends = (1..letters).rev().filter(|&at| is_joint(&text[at]) && !is_joint(&text[at - 1]));
    // Before a mere number, any words will do.
    let is_before_a_number = |at: usize| text[at + 1..].iter().all(|byte| byte.is_ascii_digit() || is_joint(byte));
    let mut prefixes = ends.map(|at| (&text[..=at], is_before_a_number(at)));
    let is_kept = |&(prefix, is_sure): &(&[u8], bool)| {
        is_plain(&prefix[..prefix.len() - 1]) && (is_sure || ends_in_a_word(prefix))
    };
    prefixes.find(is_kept).map_or(b"", |(prefix, _)| prefix)
}

/// Appends a number, unless it is long enough to be a token.
pub fn push_number(shape: &mut Vec<u8>, number: i64) {
    let digits = number.to_string();
    shape.extend(if digits.len() < 8 { digits.as_bytes() } else { b"*" });
}

/// Appends a route's pattern as `/orders/{id}`, also for `orders/{id:\d+}` and `/orders/(?P<id>\d+)`.
pub fn push_route_shape(shape: &mut Vec<u8>, mut rest: &[u8]) {
    let end = shape.len() + MAX_LEN;
    if !rest.starts_with(b"/") {
        shape.push(b'/');
    }
    while let Some(&first) = rest.first().filter(|_| shape.len() < end) {
        let len = if matches!(first, b'{' | b'(') {
            let closing = if first == b'{' { b'}' } else { b')' };
            let mut depth = 0;
            let len = rest.iter().position(|&byte| {
                depth += i32::from(byte == first) - i32::from(byte == closing);
                depth == 0
            });
            let group = &rest[..len.map_or(rest.len(), |last| last + 1)];
            // The name of a regular expression's group is in angle brackets.
            let start = if first == b'{' { Some(0) } else { group.iter().position(|&byte| byte == b'<') };
            let name = start.into_iter().flat_map(|at| &group[at + 1..]);
            shape.push(b'{');
            shape.extend(name.take_while(|byte| byte.is_ascii_alphanumeric() || b"_?".contains(byte)).take(64));
            shape.push(b'}');
            group.len()
        } else {
            let len = rest.iter().take_while(|byte| !b"{(/[]?".contains(byte)).count();
            shape.extend(if len == 0 {
                &rest[..1]
            } else if is_plain(&rest[..len]) {
                &rest[..len]
            } else {
                b"*"
            });
            len.max(1)
        };
        rest = &rest[len..];
    }
}

/// A regular expression, with `*` for any long run of letters and digits that is token-like.
pub fn pattern_shape(pattern: &[u8]) -> Vec<u8> {
    const TOKEN_LEN: usize = 12;
    let runs = pattern.chunk_by(|a, b| a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric());
    let mut shape =
        Vec::from_iter(runs.map(|run| if run.len() < TOKEN_LEN || is_plain(run) { run } else { b"*" })).concat();
    // A pattern with the `x` flag has lines and indentation.
    shape.iter_mut().filter(|byte| byte.is_ascii_whitespace()).for_each(|byte| *byte = b' ');
    shape.dedup_by(|a, b| *a == b' ' && *b == b' ');
    if shape.len() > MAX_LEN {
        shape.truncate(shape[..=MAX_LEN].iter().rposition(|byte| !(0x80..0xc0).contains(byte)).unwrap_or(0));
        shape.extend(b" ...");
    }
    shape
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shape(name: &str, numbers: Numbers) -> String {
        let mut shape = Vec::new();
        push_name_shape(&mut shape, name.as_bytes(), numbers);
        String::from_utf8(shape).unwrap()
    }

    #[test]
    fn names_keep_their_words_and_lose_their_values() {
        for (name, expected) in [
            ("user:17", "user:*"),
            ("user:17:42:cart", "user:*:cart"),
            ("{queue}:v2:default", "{queue}:v2:default"),
            ("laravel_cache_session_x7Kq9ZpL2", "laravel_cache_session_*"),
            ("save_post_1234", "save_post_*"),
            ("wp_ajax_7", "wp_ajax_*"),
            ("login:john.smith@example.org", "login:*"),
            ("throttle:192.168.10.17", "throttle:*"),
            ("card:4111 1111 1111 1111", "card:*"),
            ("550e8400-e29b-41d4-a716-446655440000", "*"),
            ("eloquent.booted: App\\Models\\Order", "eloquent.booted: App\\Models\\Order"),
        ] {
            assert_eq!(shape(name, Numbers::Fold), expected);
        }
        assert_eq!(shape("step_2", Numbers::Keep), "step_2");
        assert_eq!(shape("card:4111 1111 1111 1111", Numbers::Keep), "card:*");
        assert!(shape(&"word:".repeat(100), Numbers::Keep).len() <= MAX_LEN + 1);
    }

    #[test]
    fn keys_with_random_tokens_have_few_shapes() {
        let mut random = fastrand::Rng::with_seed(1);
        let alphabet = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";
        let mut key =
            || format!("session_{}", String::from_iter((0..24).map(|_| alphabet[random.usize(..64)] as char)));
        let others = (0..5000).filter(|_| shape(&key(), Numbers::Fold) != "session_*").count();
        assert!(others <= 50, "{others}");
    }

    #[test]
    fn a_route_keeps_the_names_of_its_parameters() {
        for (route, expected) in [
            ("orders/{order}/{page?}", "/orders/{order}/{page?}"),
            ("/news[/{year:[0-9]{4}}]", "/news[/{year}]"),
            (r"/wp/v2/posts/(?P<id>(\d)+)/revisions", "/wp/v2/posts/{id}/revisions"),
            ("/cron/x7Kq9ZpL2/{job", "/cron/*/{job}"),
        ] {
            let mut shape = Vec::new();
            push_route_shape(&mut shape, route.as_bytes());
            assert_eq!(shape, expected.as_bytes(), "{route}");
        }
    }

    #[test]
    fn a_pattern_is_one_line_without_tokens() {
        assert_eq!(pattern_shape(b"/^key-k9Xq27ZbT4mW81vL \n\t [a-z0-9]+$/x"), b"/^key-* [a-z0-9]+$/x");
        assert!(
            str::from_utf8(&pattern_shape(format!("/{}/", "é".repeat(300)).as_bytes())).unwrap().ends_with("é ...")
        );
    }
}
