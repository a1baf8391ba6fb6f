//! FPM and Apache as they are configured on this machine.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, path};

use anyhow::{Context, Result, bail};

use super::{Php, SCAN_DIR_VARIABLE, ini};
use crate::process::Process;
use crate::text;

/// FPM allows no more.
const MAX_INCLUDE_DEPTH: usize = 5;
const APACHE_VARIABLES: &str = "/etc/apache2/envvars";
const APACHE_PID_FILE: &str = "/run/apache2/apache2.pid";

pub struct Server {
    pub kind: Kind,
    pub php: Php,
    pub pools: Vec<Pool>,
    /// The name of its systemd service, whether or not there is one.
    pub service: String,
    /// Its master, if that is running.
    pub master: Option<Process>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Fpm,
    Apache,
}

/// Workers that share a user and settings. Apache has one.
pub struct Pool {
    pub name: String,
    /// A name or a number. Without one, the workers run as the master's user.
    pub user: Option<String>,
    pub entries: Vec<ini::Entry>,
}

impl Pool {
    /// The assignment that counts.
    pub fn entry(&self, key: &str) -> Option<&ini::Entry> {
        self.entries.iter().rfind(|entry| entry.key == key)
    }
}

impl Server {
    pub fn name(&self) -> &'static str {
        match self.kind {
            Kind::Fpm => "FPM",
            Kind::Apache => "Apache",
        }
    }

    /// The lines of its systemd unit and the unit's drop-ins, those that count last.
    pub fn unit(&self) -> Vec<ini::Entry> {
        let places = ["/etc", "/usr/lib", "/lib"].map(|root| format!("{root}/systemd/system/{}.service", self.service));
        let drop_ins = places.iter().rev().flat_map(|unit| matches_of(&format!("{unit}.d/*.conf")));
        let files = places.iter().map(PathBuf::from).find(|unit| unit.exists()).into_iter().chain(drop_ins);
        files.flat_map(|file| ini::read(&file).unwrap_or_default()).collect()
    }

    /// How to make it read its configuration again.
    pub fn restart(&self) -> String {
        match has_systemd() {
            true => format!("sudo systemctl restart {}", self.service),
            false => format!("restart {}", self.name()),
        }
    }
}

pub fn has_systemd() -> bool {
    Path::new("/run/systemd/system").exists()
}

pub fn fpm(cli: &Php, config: Option<&Path>) -> Result<Option<Server>> {
    // bin/php8.2 goes with sbin/php-fpm8.2.
    let real = cli.binary.canonicalize()?;
    let suffix = real.file_name().and_then(|name| name.to_str()?.strip_prefix("php")).unwrap_or_default();
    let prefix = real.ancestors().nth(2).unwrap_or(Path::new("/"));
    let binary = prefix.join(format!("sbin/php-fpm{suffix}"));
    if !binary.exists() {
        if config.is_some() {
            bail!("{} has no FPM at {}. Pass --php with the PHP that has.", text::path(&real), text::path(&binary));
        }
        return Ok(None);
    }
    let php = Php::ask(&binary, &[])?;
    // Debian, Alpine and Fedora keep it beside php.ini; Docker's images and PHP's own `make install` do not.
    let usual = [php.ini_dir(), prefix.join("etc")].map(|dir| dir.join("php-fpm.conf"));
    let Some(config) = config.or(usual.iter().map(PathBuf::as_path).find(|file| file.exists())) else {
        return Ok(None);
    };
    let config = path::absolute(config)?;
    let mut pools = Vec::new();
    read_pools(&config, prefix, &mut "global".to_owned(), &mut pools, MAX_INCLUDE_DEPTH)?;
    let service = if cli.debian_dir().is_some() { format!("php{}-fpm", cli.series()) } else { "php-fpm".to_owned() };
    let master = Process::all().find(|process| process.fpm_config().is_some_and(|theirs| theirs == config));
    Ok(Some(Server { kind: Kind::Fpm, php, pools, service, master }))
}

/// A section goes on in an included file, and may be opened again.
fn read_pools(file: &Path, prefix: &Path, section: &mut String, pools: &mut Vec<Pool>, depth: usize) -> Result<()> {
    for mut entry in ini::read(file).with_context(|| format!("cannot read {}", text::path(file)))? {
        if !entry.section.is_empty() {
            section.clone_from(&entry.section);
        }
        if entry.key == "include" {
            let Some(depth) = depth.checked_sub(1) else { bail!("{}: the includes go in a circle", entry.place()) };
            for included in matches_of(&prefix.join(&entry.value).to_string_lossy()) {
                read_pools(&included, prefix, section, pools, depth)?;
            }
        } else if !section.eq_ignore_ascii_case("global") {
            let at = pools.iter().position(|pool| pool.name.eq_ignore_ascii_case(section)).unwrap_or_else(|| {
                pools.push(Pool { name: section.clone(), user: None, entries: Vec::new() });
                pools.len() - 1
            });
            entry.value = entry.value.replace("$pool", section);
            // FPM takes a directive in any letter case, unless it is an array such as `env[...]`.
            if !entry.key.contains('[') {
                entry.key.make_ascii_lowercase();
            }
            if entry.key == "user" {
                pools[at].user = Some(entry.value.clone());
            }
            pools[at].entries.push(entry);
        }
    }
    Ok(())
}

fn matches_of(pattern: &str) -> Vec<PathBuf> {
    glob::glob(pattern).into_iter().flatten().flatten().collect()
}

/// A module cannot be run by itself, so the command-line PHP reads its ini files.
pub fn apache(cli: &Php) -> Result<Option<Server>> {
    let mut command = Command::new(&cli.binary);
    match cli.debian_dir().map(|dir| dir.join("apache2")) {
        Some(dir) if dir.is_dir() => command.arg("-c").arg(&dir).env(SCAN_DIR_VARIABLE, dir.join("conf.d")),
        // Docker's images have one configuration for both.
        None if cli.ini_dir() == Path::new("/usr/local/etc/php") && Path::new(APACHE_VARIABLES).exists() => {
            &mut command
        }
        _ => return Ok(None),
    };
    // `export APACHE_RUN_USER=name` on Debian, `: ${APACHE_RUN_USER:=name}` in Docker.
    let variables = ini::read(Path::new(APACHE_VARIABLES)).unwrap_or_default();
    let user = variables.iter().rfind(|entry| entry.key.contains("APACHE_RUN_USER"));
    let user = user.map_or("www-data", |entry| entry.value.trim_end_matches('}'));
    let pid = fs::read_to_string(APACHE_PID_FILE).ok().and_then(|pid| pid.trim().parse().ok());
    Ok(Some(Server {
        kind: Kind::Apache,
        php: Php::answer_of(&mut command)?,
        pools: vec![Pool { name: String::new(), user: Some(user.to_owned()), entries: Vec::new() }],
        service: "apache2".to_owned(),
        master: pid.map(Process::new).filter(Process::is_alive),
    }))
}

/// The account with this name or number.
pub fn account(user: &str) -> Option<nix::unistd::User> {
    use nix::unistd::{Uid, User};
    user.parse().map_or_else(|_| User::from_name(user), |id| User::from_uid(Uid::from_raw(id))).ok().flatten()
}
