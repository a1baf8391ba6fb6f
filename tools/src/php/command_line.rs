//! Where PHP stands in a command, and what its options say about its configuration.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::ini;

/// Programs that run the command in their arguments.
const WRAPPERS: [&str; 9] = ["env", "ionice", "nice", "nohup", "setsid", "stdbuf", "taskset", "time", "timeout"];
/// PHP's short options that take a value.
const WITH_VALUE: &[u8] = b"BcdEFfRrStz";
const LONG_OPTIONS: [(&str, u8); 12] = [
    ("no-php-ini", b'n'),
    ("php-ini", b'c'),
    ("define", b'd'),
    ("process-begin", b'B'),
    ("process-end", b'E'),
    ("process-file", b'F'),
    ("file", b'f'),
    ("process-code", b'R'),
    ("run", b'r'),
    ("server", b'S'),
    ("docroot", b't'),
    ("zend-extension", b'z'),
];

/// A command that starts PHP itself, with any `#!` line spelt out.
#[derive(Debug)]
pub struct PhpCommand {
    pub words: Vec<OsString>,
    /// The index of the word that names PHP.
    pub php: usize,
    /// Whether it has `-n`.
    pub ignores_ini: bool,
    /// The value of `-c`.
    pub ini_path: Option<OsString>,
    pub defines: Vec<Define>,
}

/// One `-d key=value`.
#[derive(Debug)]
pub struct Define {
    pub key: String,
    pub value: String,
    /// The words that hold it, unless it shares one with another option.
    pub words: Option<Range<usize>>,
}

impl PhpCommand {
    /// `None` for a command that starts PHP in some way that cannot be seen from here, or not at all.
    pub fn find(words: &[OsString]) -> Option<Self> {
        let mut words = words.to_vec();
        let candidates = if is_wrapper(words.first()?) { words.len() } else { 1 };
        let php = (0..candidates).find_map(|at| {
            if is_php(&words[at]) {
                return Some(at);
            }
            let script = which::which(&words[at]).ok()?;
            let mut spelt_out = interpreter_of(&script)?;
            let php = at + spelt_out.iter().position(|word| is_php(word))?;
            // A script that was typed with a slash sees itself under that name.
            spelt_out.push(if words[at].as_bytes().contains(&b'/') { words[at].clone() } else { script.into() });
            words.splice(at..=at, spelt_out);
            Some(php)
        })?;
        let mut command = Self { words, php, ignores_ini: false, ini_path: None, defines: Vec::new() };
        command.read_options();
        Some(command)
    }

    /// The options that choose the ini files.
    pub fn ini_options(&self) -> Vec<OsString> {
        let path = self.ini_path.iter().flat_map(|path| ["-c".into(), path.clone()]);
        self.ignores_ini.then(|| "-n".into()).into_iter().chain(path).collect()
    }

    /// Follows `php_getopt`, which stops at the first word that is no option.
    fn read_options(&mut self) {
        let mut next = self.php + 1;
        while let Some(word) = self.words.get(next).map(|word| word.as_bytes()) {
            let start = next;
            next += 1;
            let (flags, option, attached) = match word {
                b"-" | b"--" => break,
                [b'-', b'-', long @ ..] => {
                    let mut parts = long.splitn(2, |&byte| byte == b'=');
                    let name = parts.next().unwrap_or_default();
                    match LONG_OPTIONS.iter().find(|(known, _)| known.as_bytes() == name) {
                        Some((_, b'n')) => (&b"n"[..], None, None),
                        known => (&b""[..], known.map(|(_, letter)| *letter), parts.next()),
                    }
                }
                [b'-', letters @ ..] => {
                    let (flags, rest) =
                        letters.split_at(letters.iter().take_while(|c| !WITH_VALUE.contains(c)).count());
                    let attached = rest.get(1..).filter(|value| !value.is_empty());
                    (flags, rest.first().copied(), attached.map(|value| value.strip_prefix(b"=").unwrap_or(value)))
                }
                _ => break,
            };
            self.ignores_ini |= flags.contains(&b'n');
            let Some(option) = option else { continue };
            let value = attached.map(OsStr::from_bytes).or_else(|| {
                next += 1;
                self.words.get(next - 1).map(OsString::as_os_str)
            });
            match (option, value) {
                (b'c', Some(path)) => self.ini_path = Some(path.to_owned()),
                (b'd', Some(define)) => {
                    let define = define.to_string_lossy();
                    let (key, value) = define.split_once('=').unwrap_or((&define, "1"));
                    let words = flags.is_empty().then_some(start..next);
                    self.defines.push(Define { key: key.trim().to_owned(), value: ini::unquote(value), words });
                }
                _ => {}
            }
        }
    }
}

fn base_name(word: &OsStr) -> &str {
    Path::new(word).file_name().and_then(OsStr::to_str).unwrap_or_default()
}

fn is_wrapper(word: &OsStr) -> bool {
    WRAPPERS.contains(&base_name(word))
}

/// `php`, `php8.2`, `php83`, `zts-php` or `php-fpm8.2`, but not `phpunit` or `DIR=/etc/php`.
fn is_php(word: &OsStr) -> bool {
    let name = base_name(word).trim_start_matches("zts-").trim_end_matches("-zts");
    let name = name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    matches!(name, "php" | "php-fpm") && !word.as_bytes().contains(&b'=')
}

/// The words of a script's `#!` line.
fn interpreter_of(script: &Path) -> Option<Vec<OsString>> {
    /// Linux reads no more.
    const LIMIT: u64 = 256;
    let mut start = Vec::new();
    File::open(script).ok()?.take(LIMIT).read_to_end(&mut start).ok()?;
    let line = start.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?.trim_ascii();
    let (program, argument) = line.split_at(line.iter().position(u8::is_ascii_whitespace).unwrap_or(line.len()));
    // The kernel passes all that follows the program as one word, which only `env -S` splits.
    let arguments = match argument.trim_ascii().strip_prefix(b"-S") {
        Some(rest) if program.ends_with(b"/env") => rest.split(u8::is_ascii_whitespace).collect(),
        _ => vec![argument.trim_ascii()],
    };
    let words = [program].into_iter().chain(arguments).filter(|word| !word.is_empty());
    Some(words.map(|word| OsStr::from_bytes(word).to_owned()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(line: &str) -> Option<PhpCommand> {
        PhpCommand::find(&line.split(' ').map(OsString::from).collect::<Vec<_>>())
    }

    #[test]
    fn only_options_before_the_script_are_phps() {
        for line in ["php -n a", "php -qn a", "php --no-php-ini a", "php -d a=1 -n", "php -r 1; -n", "php -nda=1 a"] {
            assert!(find(line).unwrap().ignores_ini, "{line}");
        }
        for line in ["php a -n", "php -r -n", "php -- -n", "php -dname=n a", "php --run -n", "php -f a -- -n", "php -d"]
        {
            assert!(!find(line).unwrap().ignores_ini, "{line}");
        }
    }

    #[test]
    fn every_spelling_of_an_option_gives_its_value() {
        for line in ["php -c x", "php -cx", "php -c=x", "php --php-ini x", "php --php-ini=x", "php -qc x"] {
            assert_eq!(find(line).unwrap().ini_options(), ["-c", "x"], "{line}");
        }
        let command = find("nice php -n --define a=\"b\" -qd c").unwrap();
        let defines: Vec<_> = command.defines.iter().map(|d| (&*d.key, &*d.value, d.words.clone())).collect();
        assert_eq!(defines, [("a", "b", Some(3..5)), ("c", "1", None)]);
    }

    #[test]
    fn php_is_told_from_its_namesakes() {
        assert_eq!(find("env HOME=/srv/php timeout 5 /opt/bin/php8.4 -n").unwrap().php, 4);
        assert!(find("/nowhere/phpunit").is_none());
        assert!(find("echo php").is_none());
    }
}
