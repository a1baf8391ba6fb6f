//! Tells words from random tokens.
//!
//! Text is cut into pieces at its punctuation. Each piece gets a score: by how many half bits a model of words predicts
//! its letters better than chance does. Words score above zero, and random letters far below.

/// The cost of a letter after two others. `scripts/letter-model.py` writes it, and describes its layout.
static LETTERS: &[u8; SYMBOLS * SYMBOLS * (SYMBOLS + 1)] = include_bytes!("letters.txt");
/// The edge of a word, and the letters.
const SYMBOLS: usize = 27;

/// Text of this length can be a secret, and must show that it is words. Shorter text need only not be gibberish.
const TOKEN_LEN: usize = 8;
const MAX_LEN: usize = 255;

/// The cost of a letter that is drawn at random, rounded down.
const CHANCE: i32 = 9;
/// What tokens do more often than names, and its cost.
const CASE_CHANGE: i32 = 4;
const DIGITS_BESIDE_LETTERS: i32 = 4;
const DIGITS_BESIDE_CAPITALS: i32 = 6;
const PUNCTUATION: i32 = 1;
/// The least score that a short word gets, by its length, as it may be an abbreviation such as `wp` or `rtl`.
const ABBREVIATION: [i32; 4] = [0, -5, -8, -13];
/// The least score of a piece of `TOKEN_LEN`, which one in a hundred of that many random letters reaches.
const WORD: i32 = -7;
/// The least score of a whole text of that length.
const WORDS: i32 = -11;
/// The least score of any run of pieces, so that words cannot carry a token that stands among them.
const GIBBERISH: i32 = -42;

/// Endings of file names, which say nothing about the rest.
const EXTENSIONS: [&[u8]; 30] = [
    b"php", b"html", b"htm", b"js", b"css", b"min", b"map", b"json", b"xml", b"txt", b"csv", b"pdf", b"zip", b"gz",
    b"png", b"jpg", b"jpeg", b"gif", b"svg", b"webp", b"ico", b"woff", b"woff2", b"ttf", b"mp3", b"mp4", b"rss",
    b"xlsx", b"docx", b"twig",
];

/// Whether this reads as words, dates and small numbers, such as `wp-login.php` or `top-10-tips`, and not as a token.
pub fn is_plain(text: &[u8]) -> bool {
    if text.len() > MAX_LEN || !(text.is_ascii() || str::from_utf8(text).is_ok()) {
        return false;
    }
    let text = without_extensions(text);
    let is_punctuation = |byte: &u8| byte.is_ascii() && !byte.is_ascii_alphanumeric();
    if text.iter().any(|byte| is_punctuation(byte) && !b"-_. :,'()+~!".contains(byte)) {
        return false;
    }
    let (mut total, mut worst_run, mut has_letters) = (0, 0, false);
    // Where the piece begins, and where the pieces begin that are numbers and end with it.
    let (mut start, mut numbers_start) = (0, 0);
    for piece in text.split(is_punctuation) {
        let end = start + piece.len();
        let is_possessive = piece == b"s" && text[..start].ends_with(b"'");
        if !is_possessive && !piece.iter().all(u8::is_ascii_digit) {
            let score = score(piece);
            (total, worst_run, has_letters) = (total + score, worst_run.min(0) + score, true);
            let is_token = piece.len() >= TOKEN_LEN && (score < WORD - slack(piece) || is_code(piece));
            if is_token || worst_run < GIBBERISH || is_long_number(&text[numbers_start..start]) {
                return false;
            }
            numbers_start = text.len().min(end + 1);
        }
        total -= PUNCTUATION;
        start = end + 1;
    }
    text.len() < TOKEN_LEN
        || !(is_long_number(&text[numbers_start..])
            || has_letters && (total < WORDS - slack(text) || is_hexadecimal(text)))
}

/// Whether the last run of letters is clearly a word in lower case, and so not the beginning of a token.
pub fn ends_in_a_word(text: &[u8]) -> bool {
    const SHORT: [&[u8]; 9] = [b"api", b"app", b"db", b"id", b"job", b"key", b"log", b"tmp", b"wp"];
    let last = text.rsplit(|byte| !byte.is_ascii_alphabetic()).find(|word| !word.is_empty()).unwrap_or_default();
    SHORT.contains(&last) || (last.len() > 3 && last.iter().all(u8::is_ascii_lowercase) && word_score(last) >= WORDS)
}

/// Each further random letter loses about six, so longer text can be judged more kindly.
fn slack(text: &[u8]) -> i32 {
    2 * (text.len() - TOKEN_LEN).min(8) as i32
}

fn without_extensions(mut text: &[u8]) -> &[u8] {
    while let Some(dot) = text.iter().rposition(|&byte| byte == b'.')
        && EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(&text[dot + 1..]))
    {
        text = &text[..dot];
    }
    text
}

/// Digits count for nothing either way, but for where they meet letters.
fn score(piece: &[u8]) -> i32 {
    let is_side = |side: &[u8]| (2..=4).contains(&side.len()) && side.iter().all(u8::is_ascii_digit);
    // The size of an image, such as `1024x768`.
    if piece.split(|&byte| byte == b'x').all(is_side) {
        return 0;
    }
    let (mut score, mut start) = (0, 0);
    for (at, byte) in piece.iter().enumerate() {
        let seam = match piece[at + 1..] {
            [] => 0,
            [b'0'..=b'9', ..] if byte.is_ascii_uppercase() => DIGITS_BESIDE_CAPITALS,
            [b'A'..=b'Z', ..] if byte.is_ascii_digit() => DIGITS_BESIDE_CAPITALS,
            [next, ..] if next.is_ascii_digit() != byte.is_ascii_digit() => DIGITS_BESIDE_LETTERS,
            [b'A'..=b'Z', ..] if byte.is_ascii_lowercase() => CASE_CHANGE,
            // The last of several capitals begins a word, as in `XMLFile`.
            [b'A'..=b'Z', b'a'..=b'z', ..] => CASE_CHANGE,
            _ => continue,
        };
        score += if byte.is_ascii_digit() { 0 } else { word_score(&piece[start..=at]) } - seam;
        start = at + 1;
    }
    score
}

fn word_score(word: &[u8]) -> i32 {
    // The last two symbols are 0 at the word's beginning.
    let (mut score, mut first, mut second) = (0, 0, 0);
    let cost = |first, second, next| i32::from(LETTERS[(first * SYMBOLS + second) * (SYMBOLS + 1) + next] - b'0');
    for byte in word {
        // Tokens are written in ASCII, so any other byte speaks for a word of another language.
        let next = if byte.is_ascii() { usize::from(byte.to_ascii_lowercase() - b'a') + 1 } else { 0 };
        score += CHANCE - if next == 0 { 0 } else { cost(first, second, next) };
        (first, second) = (if next == 0 { 0 } else { second }, next);
    }
    score -= if second == 0 { 0 } else { cost(first, second, 0) };
    ABBREVIATION.get(word.len()).map_or(score, |&least| score.max(least))
}

/// Whether a long piece is a token by its alphabet alone, or mixes words and digits as passwords do.
fn is_code(piece: &[u8]) -> bool {
    const PASSWORD_LEN: usize = 10;
    is_hexadecimal(piece)
        || (piece.len() >= PASSWORD_LEN && piece.is_ascii() && piece.iter().any(u8::is_ascii_digit))
        || piece.split(|byte| !byte.is_ascii_digit()).any(is_long_number)
}

fn is_hexadecimal(text: &[u8]) -> bool {
    text.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'-')
}

/// For digits in one group or several. A date, a range of years and a version are no tokens.
fn is_long_number(text: &[u8]) -> bool {
    let first = text.iter().position(u8::is_ascii_digit).unwrap_or(text.len());
    let text = &text[first..text.iter().rposition(u8::is_ascii_digit).map_or(first, |last| last + 1)];
    if text.len() < TOKEN_LEN {
        return false;
    }
    let is_year = |year: &[u8]| year.len() == 4 && (&b"1950"[..]..&b"2050"[..]).contains(&year);
    let is_up_to = |most: &[u8], number: &[u8]| number.len() == 2 && number != b"00" && number <= most;
    let is_date = |year, month, day| is_year(year) && is_up_to(b"12", month) && is_up_to(b"31", day);
    let mut groups = text.split(|byte| !byte.is_ascii_digit());
    !match std::array::from_fn(|_| groups.next()) {
        [Some(date), None, _, _] => date.len() == 8 && is_date(&date[..4], &date[4..6], &date[6..]),
        [Some(from), Some(to), None, _] => is_year(from) && is_year(to),
        [Some(a), Some(b), Some(c), None] => is_date(a, b, c) || is_date(c, b, a) || is_date(c, a, b),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_plain() {
        let words = "wp-login.php top-10-tips-for-2026 getUserProfile v2 1234567 größe oauth2 API xmlrpc.php \
            Special:WhatLinksHere wiki:syntax Москва 2026-03-14 20260314 photo-300x200.jpg PHP_(language) 6.4.2 \
            mot-de-passe-oublie warenkorb iniciar-sesion jquery.min.js";
        for text in words.split(' ') {
            assert!(is_plain(text.as_bytes()), "{text}");
        }
    }

    #[test]
    fn tokens_are_not_plain_even_among_words() {
        let tokens = "x7Kq9ZpL2 9f86d081 K4TD-7QXA 4111-1111-1111-1111 4111111111111111 078-05-1120 ann@example.org \
            550e8400-e29b-41d4-a716-446655440000 QmFzZVNpeHR5Rm91cg qzkvhwpdmxrtbnfj 192.168.10.17 summer2026";
        for token in tokens.split(' ') {
            for text in [token.to_owned(), format!("{token}.pdf"), format!("confirm-your-order-{token}-today")] {
                assert!(!is_plain(text.as_bytes()), "{text}");
            }
        }
        assert!(!is_plain(b"\xff\xfe\x80"));
    }

    /// With `--nocapture`, this prints the worst share of each kind.
    #[test]
    fn at_most_one_random_token_in_fifty_is_plain() {
        const TRIES: usize = 10_000;
        let base64 = "abcdefghijklmnopqrstuvwxyz0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ-_";
        let base32 = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";
        let alphabets = [
            ("digits", &base64[26..36]),
            ("hex", "0123456789abcdef"),
            ("lower case", &base64[..26]),
            ("upper case", &base32[..26]),
            ("base32", base32),
            ("base36", &base64[..36]),
            ("base62", &base64[..62]),
            ("base64url", base64),
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for (kind, alphabet) in alphabets {
            let mut worst = (0, String::new());
            for (len, group) in [8, 9, 10, 12, 16, 32].into_iter().flat_map(|len| [(len, len), (len, 4), (len, 3)]) {
                let mut token = || {
                    let token = Vec::from_iter((0..len).map(|_| alphabet.as_bytes()[random.usize(..alphabet.len())]));
                    Vec::from_iter(token.chunks(group)).join(&b'-')
                };
                let stored = (0..TRIES).filter(|_| is_plain(&token())).count();
                worst = worst.max((stored, format!("{len} characters in groups of {group}")));
            }
            println!("{kind}: {} of {TRIES}, at {}", worst.0, worst.1);
            assert!(worst.0 <= TRIES / 50, "{kind}: {worst:?}");
        }
    }
}
