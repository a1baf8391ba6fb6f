mod enabling;
mod user_dirs;

use std::io;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, anyhow};

use crate::php::{Target, extension};
use crate::text;

/// Make a PHP load the extension, in the CLI, FPM and Apache
///
/// It also gives the user of each FPM pool, and Apache's, a directory under /var/lib/prof. Nothing is profiled
/// until you ask for it. Running it again repairs what is missing, and keeps your settings.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    extension: extension::Choice,
    /// Give this user a directory too. May be repeated
    #[arg(long, value_name = "NAME")]
    user: Vec<String>,
    /// Undo the installation. Profiles, and settings that you added, are kept
    #[arg(long, conflicts_with_all = ["user", "extension"])]
    uninstall: bool,
}

const EXAMPLES: &str = "\
Examples:
  sudo prof install
  sudo prof install --php php8.4 --user deploy
  sudo prof install --uninstall";

pub fn run(args: Args) -> Result<ExitCode> {
    let cli = args.target.cli()?;
    // A server's broken configuration must not keep a package from being removed.
    let servers = args.target.servers(&cli).or_else(|error| if args.uninstall { Ok(vec![]) } else { Err(error) })?;
    let changed = if args.uninstall {
        let changed = enabling::disable(&cli)?;
        if !enabling::is_enabled_for_another(&cli) {
            user_dirs::remove_empty();
        }
        changed
    } else {
        let users = user_dirs::accounts(&args.user, &servers)?;
        let changed = enabling::enable(&cli, &args.extension)?;
        user_dirs::create(&users)?;
        changed
    };
    let state = if args.uninstall { "uninstalled from" } else { "installed for" };
    note!("{}{state} PHP {} ({})", if changed { "" } else { "already " }, cli.version, text::path(&cli.binary));
    for server in servers.iter().filter(|server| changed && server.master.is_some()) {
        note!("for this to take effect: {}", server.restart());
    }
    Ok(ExitCode::SUCCESS)
}

/// The error for a file that could not be changed.
fn cannot_write(path: &Path) -> impl FnOnce(io::Error) -> anyhow::Error {
    move |cause| {
        let remedy = if cause.kind() == io::ErrorKind::PermissionDenied { ". Run this with sudo." } else { "" };
        anyhow!("cannot write {}: {cause}{remedy}", text::path(path))
    }
}
