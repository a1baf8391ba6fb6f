//! URLs without their secrets.

use percent_encoding::percent_decode;

use super::is_plain;

const MAX_LEN: usize = 1024;

/// A request's path with token-like segments as `*`, and those of the comma-separated `keep_params` that have
/// identifier-like values.
pub fn request_url(target: &[u8], keep_params: &[u8]) -> Vec<u8> {
    let mut parts = target.splitn(2, |&byte| byte == b'?');
    let (path, query) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let decoded = |text| Vec::from_iter(percent_decode(text));
    let segments = path.split(|&byte| byte == b'/').map(|it| if is_plain(&decoded(it)) { it } else { b"*" });
    let mut url = Vec::from_iter(segments).join(&b'/');
    let mut separator = b'?';
    for name in keep_params.split(|&byte| byte == b',').map(<[u8]>::trim_ascii).filter(|name| !name.is_empty()) {
        // PHP takes the last of a repeated parameter.
        let value = query.rsplit(|&byte| byte == b'&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix(b"="));
        let is_identifier = |it: &Vec<u8>| (1..=64).contains(&it.len()) && it.is_ascii() && !it.contains(&b' ');
        if let Some(value) = value.map(decoded).filter(|value| is_identifier(value) && is_plain(value)) {
            url.extend([&[separator], name, b"=", &value].concat());
            separator = b'&';
        }
    }
    url.truncate(MAX_LEN);
    url
}

/// The scheme, host and port of a URL, such as `https://example.org:8443`.
pub fn origin(url: &[u8]) -> Option<Vec<u8>> {
    let scheme_len = url.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
    let (scheme, rest) = match url[scheme_len..].strip_prefix(b"://") {
        Some(rest) => (&url[..scheme_len], rest),
        None => (&b"http"[..], url),
    };
    let authority = rest.split(|byte| b"/?#".contains(byte)).next()?;
    let host = authority.rsplit(|&byte| byte == b'@').next()?;
    let name_len = match host.first()? {
        b'[' => host.iter().take_while(|byte| byte.is_ascii_hexdigit() || b"[]:.".contains(byte)).count(),
        _ => host.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(byte)).count(),
    };
    // A password with a slash in it would look like a port here.
    let is_port = |port: &[u8]| port.len() <= 5 && port.iter().all(u8::is_ascii_digit);
    let is_host = host[name_len..].strip_prefix(b":").map_or(name_len == host.len(), is_port);
    (is_host && host.len() <= 260).then(|| [scheme, b"://", host].concat().to_ascii_lowercase())
}

/// The name of a script, which may be a URL that it was included from.
pub fn script_path(path: Vec<u8>) -> Vec<u8> {
    let scheme_end = |text: &[u8]| text.windows(3).position(|it| it == b"://");
    if path.get(..5).is_some_and(|it| it.eq_ignore_ascii_case(b"data:")) {
        return b"data:*".to_vec();
    }
    let Some(end) = scheme_end(&path).filter(|_| !path.starts_with(b"/")) else { return path };
    let rest = &path[end + 3..];
    if scheme_end(rest).is_none() && (rest.starts_with(b"/") || !rest.iter().any(|byte| b"@?".contains(byte))) {
        return path;
    }
    let target = &rest[rest.iter().take_while(|byte| !b"/?#".contains(byte)).count()..];
    origin(&path).map_or_else(|| [&path[..end], b"://*"].concat(), |it| [it, request_url(target, b"")].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_keeps_its_words_and_chosen_parameters() {
        let url = |target: &str| String::from_utf8(request_url(target.as_bytes(), b"action, page,")).unwrap();
        assert_eq!(url("/reset/9f86d081884c7d65/step-2?token=abc&page=2"), "/reset/*/step-2?page=2");
        assert_eq!(url("/a.php?page=x&action=save_post&page=3"), "/a.php?action=save_post&page=3");
        assert_eq!(url("/a;jsessionid=1/ann%40example.org?action=a%20b&page=9f86d081884c7d65"), "/*/*");
    }

    #[test]
    fn a_script_keeps_its_path_unless_that_holds_credentials() {
        let name = |path: &str| String::from_utf8(script_path(path.into())).unwrap();
        for path in ["/a@b/c?.php", "phar:///a@b/c.phar/d.php", "phar://app.phar/d.php", "Command line code"] {
            assert_eq!(name(path), path);
        }
        assert_eq!(name("http://ann:secret@example.org/a.php?key=secret"), "http://example.org/a.php");
        assert!(!name("php://filter/resource=ftp://ann:secret@example.org/a").contains("secret"));
        assert_eq!(name("data://text/plain,secret"), "data:*");
    }

    #[test]
    fn an_origin_has_no_credentials_path_or_query() {
        let origin = |url: &str| origin(url.as_bytes()).map(|origin| String::from_utf8(origin).unwrap());
        assert_eq!(origin("HTTPS://ann:p@ss@Example.org:8443/a?b=c@d").as_deref(), Some("https://example.org:8443"));
        assert_eq!(origin("example.org?key=1").as_deref(), Some("http://example.org"));
        assert_eq!(origin("http://[::1]:80/").as_deref(), Some("http://[::1]:80"));
        assert_eq!(origin("http://ann:pass/word@example.org/"), None);
        assert_eq!(origin(""), None);
    }
}
