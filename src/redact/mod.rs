//! What may be stored of text that could hold a secret. When in doubt, text is dropped.

mod sql;
mod url;

pub use sql::statement_shape;
pub use url::{origin, request_url, script_path};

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

/// Whether this reads as words and small numbers, such as `wp-login.php` or `top-10-tips`, and not as a token.
fn is_plain(text: &[u8]) -> bool {
    let mut odd = 0;
    for word in text.split(|byte| b"-_. ".contains(byte)) {
        let count = |class: fn(&u8) -> bool| word.iter().filter(|byte| class(byte)).count();
        let (lower, upper, digits) =
            (count(u8::is_ascii_lowercase), count(u8::is_ascii_uppercase), count(u8::is_ascii_digit));
        let (letters, len) = (lower + upper, lower + upper + digits);
        let vowels = count(|byte| b"aeiouyAEIOUY".contains(byte));
        if len != count(u8::is_ascii) {
            return false;
        }
        let is_word = digits == 0 && letters < 20 && upper <= 1 + letters / 4 && (letters < 8 || vowels * 4 >= letters);
        let is_hex = len >= 12 && len == count(u8::is_ascii_hexdigit);
        let is_number = letters == 0 && digits <= 9;
        if is_hex || !(is_word || is_number) {
            odd += len;
        }
    }
    odd < 10 && text.len() <= 200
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

    #[test]
    fn words_are_plain_and_tokens_are_not() {
        for text in
            ["wp-login.php", "top-10-tips-for-2026", "getUserProfile", "v2", "1234567", "größe", "oauth2", "API"]
        {
            assert!(is_plain(text.as_bytes()), "{text}");
        }
        for text in
            ["550e8400-e29b-41d4-a716-446655440000", "ann@example.org", "4111111111111111", "QmFzZVNpeHR5Rm91cg"]
        {
            assert!(!is_plain(text.as_bytes()), "{text}");
        }
    }

    #[test]
    fn random_tokens_are_not_plain() {
        let mut random = fastrand::Rng::with_seed(1);
        let base64 = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";
        for (alphabet, len) in [("0123456789abcdef", 16), (base64, 32), (&base64[..62], 24), (&base64[..26], 32)] {
            for _ in 0..2000 {
                let token = Vec::from_iter((0..len).filter_map(|_| random.choice(alphabet.bytes())));
                assert!(!is_plain(&token), "{}", token.escape_ascii());
            }
        }
    }
}
