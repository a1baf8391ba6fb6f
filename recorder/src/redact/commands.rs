//! What may be stored of command lines: the subcommand of PHP's own, and the program of those that it runs.

use super::words::is_plain;

/// Programs whose first argument names the job.
const TOOLS: &str = "artisan cake composer console craft drush magento occ spark typo3 yii";
/// The names of WP-CLI's script, whose options never take the next argument as their value.
const WP_CLI: &str = "wp wp-cli boot-fs";
/// The commands of WP-CLI and WooCommerce that take a further command and no value.
const WP_GROUPS: &str = "action-scheduler cache cap cli comment config core cron db event item language location \
    maintenance-mode media menu meta network option package plugin post post-type rewrite role scaffold schedule \
    session sidebar site super-admin taxonomy term theme transient user wc widget";
const FLAGS: &str = "-n -q -v -vv -vvv -y --ansi --debug --no --profile --quiet --silent --simulate --verbose --yes";
const OPTIONS_WITH_A_VALUE: &str = "-e -l -r --env --root --uri --working-dir";
/// Words that stand before the program that a shell's line is about.
const LAUNCHERS: &str = "command env exec nice nohup setsid sudo time";

fn is_among(word: &[u8], words: &str) -> bool {
    words.split(' ').any(|known| known.as_bytes() == word)
}

fn base_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or_default()
}

/// The subcommand, if `arguments` (the script's name first) are those of a tool such as `artisan`.
pub fn subcommand(mut arguments: impl Iterator<Item = Vec<u8>>) -> Option<String> {
    let script = arguments.next()?;
    let tool = base_name(&script).split(|&byte| byte == b'.').next()?;
    let is_wp = is_among(tool, WP_CLI);
    (is_wp || is_among(tool, TOOLS)).then_some(())?;
    let mut words: Vec<Vec<u8>> = Vec::new();
    while words.last().is_none_or(|last| is_wp && is_among(last, WP_GROUPS))
        && let Some(word) = arguments.next()
    {
        let is_whole_option = word.starts_with(b"--") && (is_wp || word.contains(&b'=') || word.starts_with(b"--no-"));
        if is_whole_option || is_among(&word, FLAGS) || (word.starts_with(b"@") && words.is_empty()) {
            continue;
        } else if is_among(&word, OPTIONS_WITH_A_VALUE) {
            arguments.next();
        } else if word.first().is_some_and(u8::is_ascii_lowercase) && word.split(|&byte| byte == b':').all(is_plain) {
            words.push(word);
        } else {
            // After any other option, the next argument could be its value.
            break;
        }
    }
    String::from_utf8(words.join(&b' ')).ok().filter(|words| !words.is_empty())
}

/// The name of the program in a line for the shell, or `*`.
pub fn program_in_line(line: &[u8]) -> Vec<u8> {
    program(shlex::bytes::Shlex::new(line))
}

/// The name of the program among a command's words, or `*`.
pub fn program(mut words: impl Iterator<Item = Vec<u8>>) -> Vec<u8> {
    while let Some(word) = words.next() {
        let name = base_name(&word);
        // The words of a substitution are not the command's.
        let is_assignment = word.contains(&b'=') && !word.iter().any(|byte| b"`({".contains(byte));
        if word == b"cd" {
            words.find(|word| word == b"&&" || word.ends_with(b";"));
        } else if !is_assignment && !is_among(name, LAUNCHERS) {
            let is_name = word.iter().all(|byte| byte.is_ascii_alphanumeric() || b"/._+- ".contains(byte));
            let is_kept = is_name && name.first().is_some_and(u8::is_ascii_alphanumeric) && is_program(name);
            return if is_kept { name.to_vec() } else { b"*".to_vec() };
        }
    }
    b"*".to_vec()
}

/// Programs are seldom named with words, so common ones are known.
fn is_program(name: &[u8]) -> bool {
    const COMMON: &str = "ffprobe jpegoptim mysqldump openssl pdftoppm pdftotext pg_dump pngquant rsvg-convert \
        wkhtmltoimage wkhtmltopdf";
    !name.contains(&b' ') && (is_plain(name) || is_among(name, COMMON))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_known_tool_has_a_subcommand() {
        for (line, expected) in [
            ("/srv/artisan --env=prod -v queue:work --token x", "queue:work"),
            ("bin/console --env prod --no-debug cache:clear", "cache:clear"),
            ("composer.phar install", "install"),
            ("drush @prod -y cron", "cron"),
            ("wp --allow-root plugin update hunter", "plugin update"),
            ("wp cron event run hunter", "cron event run"),
            ("wp search-replace hunter other", "search-replace"),
            ("import.php hunter", ""),
            ("artisan --password hunter migrate", ""),
            ("artisan sk9f8a7s6d5f4g3h2j1", ""),
        ] {
            assert_eq!(subcommand(line.split(' ').map(Vec::from)).unwrap_or_default(), expected);
        }
    }

    #[test]
    fn of_a_command_only_the_program_stays() {
        for (line, expected) in [
            ("'/usr/bin/convert' 'hunter.png' out.jpg", "convert"),
            ("PGPASSWORD='my hunter' exec env A=b nice pg_dump shop", "pg_dump"),
            ("cd '/srv/my hunter' && git pull", "git"),
            ("A=$(echo hunter word) ls", "*"),
            ("A='hunter ls", "*"),
            ("sudo -u hunter ls", "*"),
            ("/tmp/x7Kq9ZpL2", "*"),
            ("", "*"),
        ] {
            assert_eq!(program_in_line(line.as_bytes()), expected.as_bytes(), "{line}");
        }
    }
}
