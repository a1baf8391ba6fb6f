//! Settings that are on or off, as the extension and `prof doctor` both read them.

/// `None` if the text is neither.
pub fn parse(text: &str) -> Option<bool> {
    match &*text.trim().to_lowercase() {
        "on" | "true" | "yes" => Some(true),
        "off" | "false" | "no" | "none" => Some(false),
        other => other.parse().ok().map(|number: u64| number != 0),
    }
}
