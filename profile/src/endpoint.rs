//! The name under which like requests are grouped: a route, a job or a command.

use std::borrow::Cow;

use percent_encoding::percent_decode;

use crate::Summary;

/// The key of the label with which a script names its endpoint.
pub const LABEL: &[u8] = b"endpoint";
/// The one name of all the endpoints that are past a limit on their number.
pub const OTHERS: &str = "(other endpoints)";

/// A name that is made from a path is cut to this many bytes.
const MAX_LEN: usize = 200;
const ID: &str = "{id}";

impl Summary {
    /// The label `endpoint`, or else what the framework said, or else the method and the path with its ids folded,
    /// or else the script's name and the subcommand. It need not be printable. It is empty only for the summary of a
    /// roll-up file that holds several endpoints.
    pub fn endpoint(&self) -> Cow<'_, str> {
        if let Some(label) = self.labels.iter().rfind(|label| label.key == LABEL && !label.value.is_empty()) {
            return String::from_utf8_lossy(&label.value);
        } else if !self.endpoint.is_empty() || self.is_rolled_up() {
            return Cow::Borrowed(&self.endpoint);
        }
        let name = if self.url.is_empty() {
            // Without its folder, a script has the same name in every release.
            let script = self.script.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
            format!("{} {}", String::from_utf8_lossy(script), self.command)
        } else {
            format!("{} {}", self.method, fold_ids(&self.url))
        };
        let name = name.trim();
        let end = (0..=MAX_LEN.min(name.len())).rfind(|&end| name.is_char_boundary(end)).unwrap_or(0);
        Cow::Owned(if name.is_empty() { "(unnamed)" } else { &name[..end] }.to_owned())
    }
}

/// A URL's path with `{id}` for each number, hash and masked segment: `/orders/{id}/invoice-{id}.pdf`.
pub fn fold_ids(url: &[u8]) -> String {
    let path = url.split(|&byte| byte == b'?').next().unwrap_or_default();
    let segments = path.split(|&byte| byte == b'/').map(|raw| {
        let decoded = percent_decode(raw).decode_utf8().ok().filter(|decoded| !decoded.contains('/'));
        fold_segment(&decoded.unwrap_or_else(|| String::from_utf8_lossy(raw)))
    });
    segments.collect::<Vec<_>>().join("/")
}

fn fold_segment(segment: &str) -> String {
    const SEPARATORS: [char; 6] = ['-', '_', '.', ',', ':', '+'];
    let is_uuid = segment.len() == 36 && segment.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    if is_uuid {
        return ID.to_owned();
    } else if segment.ends_with(".php") {
        return segment.to_owned();
    }
    let mut folded = String::with_capacity(segment.len());
    let mut follows_id = false;
    for piece in segment.split_inclusive(SEPARATORS) {
        let word = piece.strip_suffix(SEPARATORS).unwrap_or(piece);
        let word_is_id = is_id(word);
        if word_is_id && follows_id {
            // Several ids in a row, such as the parts of a date, are one.
            folded.pop();
        } else {
            folded += if word_is_id { ID } else { word };
        }
        folded += &piece[word.len()..];
        follows_id = word_is_id;
    }
    folded
}

/// Words such as `v2`, `oauth2`, `sha256` and `i18n` are no ids.
fn is_id(word: &str) -> bool {
    let bytes = word.as_bytes();
    let digits = bytes.iter().filter(|byte| byte.is_ascii_digit()).count();
    let numbers = bytes.split(|byte| !byte.is_ascii_digit()).filter(|number| !number.is_empty()).count();
    let is_hex = bytes.len() >= 6 && bytes.iter().all(u8::is_ascii_hexdigit);
    word == "*" || digits > 0 && (digits == bytes.len() || digits >= 4 || numbers >= 2 || is_hex)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Label;

    #[test]
    fn ids_are_folded_and_words_stay() {
        for (url, folded) in [
            ("/", "/"),
            ("/orders/17?page=2", "/orders/{id}"),
            ("/reset/*/confirm/", "/reset/{id}/confirm/"),
            ("/u/123e4567-e89b-12d3-a456-426614174000/a1b2c3", "/u/{id}/{id}"),
            ("/invoice-12.pdf", "/invoice-{id}.pdf"),
            ("/report/2027-01-31", "/report/{id}"),
            ("/api/v2/oauth2/sha256/i18n/decade", "/api/v2/oauth2/sha256/i18n/decade"),
            ("/404.php", "/404.php"),
            ("/caf%C3%A9/a%2Fb/%ff", "/café/a%2Fb/%ff"),
        ] {
            assert_eq!(fold_ids(url.as_bytes()), folded);
        }
    }

    #[test]
    fn a_label_wins_over_the_framework_and_that_over_the_path() {
        let mut summary = Summary { script: "/releases/7/artisan".into(), command: "migrate".into(), ..<_>::default() };
        assert_eq!(summary.endpoint(), "artisan migrate");
        (summary.method, summary.url) = ("GET".into(), "/orders/7".into());
        assert_eq!(summary.endpoint(), "GET /orders/{id}");
        summary.endpoint = "GET /orders/{order}".into();
        assert_eq!(summary.endpoint(), "GET /orders/{order}");
        summary.labels.push(Label { key: LABEL.into(), value: "orders".into() });
        assert_eq!(summary.endpoint(), "orders");
    }
}
