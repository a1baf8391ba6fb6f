//! What may be stored of text that could hold a secret. When in doubt, text is dropped.

#[cfg(test)]
mod real_paths;
mod sql;
mod url;
mod words;

pub use sql::{Dialect, statement_shape};
pub use url::{origin, request_url, script_path};
use words::is_plain;

/// No more of a statement or URL is looked at.
pub const MAX_TEXT: usize = 8 << 10;

/// Programs whose first argument names the job.
const TOOLS: [&str; 13] = [
    "artisan", "cake", "composer", "console", "craft", "drush", "magento", "occ", "spark", "typo3", "wp", "wp-cli",
    "yii",
];

/// The subcommand, if `arguments` (the script's name first) are those of a tool such as `artisan`.
pub fn subcommand(mut arguments: impl Iterator<Item = Vec<u8>>) -> Option<String> {
    let script = arguments.next()?;
    let tool = script.rsplit(|&byte| byte == b'/').next()?.split(|&byte| byte == b'.').next()?;
    TOOLS.iter().find(|known| known.as_bytes() == tool)?;
    // After any other option, the next argument could be its value.
    let takes_no_value = |option: &[u8]| {
        matches!(option, b"-n" | b"-q" | b"-v" | b"-vv" | b"-vvv" | b"--no-interaction" | b"--ansi" | b"--no-ansi")
            || (option.starts_with(b"--") && option.contains(&b'='))
    };
    let word = arguments.find(|argument| !takes_no_value(argument))?;
    let is_command = word.first()?.is_ascii_lowercase() && word.split(|&byte| byte == b':').all(is_plain);
    String::from_utf8(word).ok().filter(|_| is_command)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn command(line: &str) -> Option<String> {
        subcommand(line.split(' ').map(Vec::from))
    }

    #[test]
    fn only_a_known_tool_has_a_subcommand() {
        assert_eq!(command("/srv/artisan --env=prod -v queue:work --token x").as_deref(), Some("queue:work"));
        assert_eq!(command("composer.phar install").as_deref(), Some("install"));
        assert_eq!(command("import.php hunter"), None);
        assert_eq!(command("artisan --password hunter migrate"), None);
        assert_eq!(command("artisan sk9f8a7s6d5f4g3h2j1"), None);
    }
}
