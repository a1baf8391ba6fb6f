//! URLs without their secrets.

use std::net::IpAddr;

use percent_encoding::percent_decode;

use super::words::is_plain;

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

/// The scheme, host and port of a URL, such as `https://example.org:8443`. The host is `*` if it could be part of a
/// password.
pub fn origin(url: &[u8]) -> Option<Vec<u8>> {
    let (scheme, rest) = split_scheme(url).unwrap_or((b"http", url));
    let (authority, target) = split_authority(rest);
    let address = authority.rsplit(|&byte| byte == b'@').next().filter(|address| !address.is_empty())?;
    let host = host(address).filter(|_| !may_be_credentials(authority, address, target));
    Some([scheme, b"://", host.as_deref().unwrap_or(b"*")].concat().to_ascii_lowercase())
}

/// The path of a URL that the program fetches, with its ids folded: `/v1/orders/{id}`.
pub fn path_shape(url: &[u8]) -> Vec<u8> {
    let target = split_authority(split_scheme(url).map_or(url, |(_, rest)| rest)).1;
    let path = target.split(|&byte| byte == b'#').next().filter(|path| path.starts_with(b"/")).unwrap_or(b"/");
    prof_profile::endpoint::fold_ids(&request_url(path, b"")).into_bytes()
}

/// Where a socket leads, such as `tcp://cache:6379` or `unix:///run/app.sock`.
pub fn address(target: &[u8], port: Option<i64>) -> Vec<u8> {
    let (scheme, rest) =
        split_scheme(target).unwrap_or((if target.starts_with(b"/") { b"unix" } else { b"tcp" }, target));
    if matches!(scheme, b"unix" | b"udg") {
        return [scheme, b"://", &request_url(rest, b"")].concat();
    }
    let port = port.filter(|port| (1..=0xffff).contains(port)).map(|port| format!(":{port}")).unwrap_or_default();
    origin(&[scheme, b"://", rest, port.as_bytes()].concat()).unwrap_or_else(|| [scheme, b"://*"].concat())
}

/// The server in a connection string of PDO's or libpq's, such as `pgsql://db:5432`.
pub fn database(driver: &[u8], settings: &[u8]) -> Vec<u8> {
    if let Some((_, rest)) = split_scheme(settings) {
        return address(&[driver, b"://", rest].concat(), None);
    }
    // What follows a password or a quote could be a part of it.
    let is_safe = |pair: &&[u8]| !pair.iter().any(|byte| b"'\"{\\".contains(byte)) && !pair.starts_with(b"password");
    let pairs = settings.split(|byte| b"; ".contains(byte)).take_while(is_safe);
    let setting = |name: &[u8]| pairs.clone().filter_map(|pair| pair.strip_prefix(name)).last();
    let port = setting(b"port=").and_then(|port| str::from_utf8(port).ok()?.parse().ok());
    match setting(b"host=").filter(|host| !host.is_empty() && !host.starts_with(b"/")) {
        Some(host) => address(&[driver, b"://", host].concat(), port),
        None => [driver, b"://"].concat(),
    }
}

/// A `name` or `name:port`, with `*` for each part of the name that is token-like.
fn host(address: &[u8]) -> Option<Vec<u8>> {
    let name_len = match address.first()? {
        b'[' => address.iter().position(|&byte| byte == b']')? + 1,
        _ => address.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(byte)).count(),
    };
    let (name, port) = address.split_at(name_len);
    let is_port = |port: &[u8]| port.len() <= 5 && port.iter().all(u8::is_ascii_digit);
    (port.strip_prefix(b":").map_or(port.is_empty(), is_port) && name.len() <= 255).then_some(())?;
    if is_ip_address(name) {
        return Some(address.to_vec());
    }
    // The last two parts are registered in public. Those before them can be a customer's or a tunnel's token.
    let mut parts = Vec::from_iter(name.split(|&byte| byte == b'.'));
    let private = parts.len().saturating_sub(2);
    parts[..private].iter_mut().filter(|part| !is_plain(part)).for_each(|part| *part = b"*");
    (!name.starts_with(b"[")).then(|| [&parts.join(&b'.'), port].concat())
}

fn is_ip_address(name: &[u8]) -> bool {
    str::from_utf8(name).is_ok_and(|name| name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok())
}

/// A password with a bare `/`, `?` or `#` in it ends the authority early, as in `http://ann:4711#x@host`. So what seems
/// to be the host is in doubt if an `@` follows, unless that `@` has a likelier meaning.
fn may_be_credentials(authority: &[u8], address: &[u8], target: &[u8]) -> bool {
    let Some(at) = target.iter().rposition(|&byte| byte == b'@') else { return false };
    let name = address.rsplitn(2, |&byte| byte == b':').last().unwrap_or_default();
    if is_ip_address(name) || name == b"localhost" {
        return false;
    }
    let is_usual = name.contains(&b'.') && (target[..at].ends_with(b"/") || target[..at].contains(&b'='));
    target[..at].contains(&b'#') || (authority.contains(&b':') && !is_usual)
}

fn split_scheme(url: &[u8]) -> Option<(&[u8], &[u8])> {
    let len = url.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte)).count();
    Some((&url[..len], url[len..].strip_prefix(b"://")?))
}

fn split_authority(rest: &[u8]) -> (&[u8], &[u8]) {
    rest.split_at(rest.iter().take_while(|byte| !b"/?#".contains(byte)).count())
}

/// The name of a script, which may be a URL that it was included from.
pub fn script_path(path: Vec<u8>) -> Vec<u8> {
    if path.get(..5).is_some_and(|it| it.eq_ignore_ascii_case(b"data:")) {
        return b"data:*".to_vec();
    }
    let Some((scheme, rest)) = split_scheme(&path) else { return path };
    let wraps_another = [&b"://"[..], b"data:"].iter().any(|it| memchr::memmem::find(rest, it).is_some());
    let is_local = rest.starts_with(b"/") || scheme.eq_ignore_ascii_case(b"phar");
    if is_local && !wraps_another {
        return path;
    }
    match origin(&path).filter(|origin| !origin.ends_with(b"*")) {
        Some(origin) if !wraps_another => [origin, request_url(split_authority(rest).1, b"")].concat(),
        origin => [&origin.unwrap_or_else(|| [scheme, b":/"].concat())[..], b"/*"].concat(),
    }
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
        assert_eq!(name("http://host/d41d8cd98f00b204e9800998ecf8427e/a.php"), "http://host/*/a.php");
        assert_eq!(name("ftp://ann:4711/secret@host/a.php"), "ftp://*");
        assert_eq!(name("php://filter/resource=data:text/plain,secret"), "php://filter/*");
        assert_eq!(name("data://text/plain,secret"), "data:*");
    }

    #[test]
    fn a_server_is_named_without_its_credentials() {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        assert_eq!(text(database(b"mysql", b"host=db;port=3306;dbname=shop;password=x")), "mysql://db:3306");
        assert_eq!(text(database(b"pgsql", b"password='a host=secret' host=db")), "pgsql://");
        assert_eq!(text(database(b"pgsql", b"postgresql://ann:secret@db/shop")), "pgsql://db");
        assert_eq!(text(address(b"ssl://ann:secret@mail", Some(465))), "ssl://mail:465");
        assert_eq!(text(address(b"/run/x7Kq9ZpL2/app.sock", Some(-1))), "unix:///run/*/app.sock");
        assert_eq!(text(path_shape(b"https://a/orders/17/x7Kq9ZpL2?key=secret#b")), "/orders/{id}/{id}");
        assert_eq!(text(path_shape(b"a?key=/secret")), "/");
    }

    #[test]
    fn an_origin_has_no_credentials_path_or_query() {
        let origin = |url: &str| origin(url.as_bytes()).map(|origin| String::from_utf8(origin).unwrap());
        assert_eq!(origin("HTTPS://ann:p@ss@Example.org:8443/a?b=c@d").as_deref(), Some("https://example.org:8443"));
        assert_eq!(origin("example.org?key=1").as_deref(), Some("http://example.org"));
        assert_eq!(origin("http://[::1]:80/").as_deref(), Some("http://[::1]:80"));
        assert_eq!(origin("https://x7kq9zpl2.tunnel.example/@ann").as_deref(), Some("https://*.tunnel.example"));
        for url in ["ann:pass/word@host/", "ann:4711#x@host", "ann:4711?x@host", "a.b:47/11@host", "ann:p@ss/x@host"] {
            assert_eq!(origin(&format!("http://{url}")).as_deref(), Some("http://*"), "{url}");
        }
        assert_eq!(origin(""), None);
    }
}
