use std::process::ExitCode;

use clap::CommandFactory;

use crate::output;

/// Print the completion script for a shell
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  prof completions bash > ~/.local/share/bash-completion/completions/prof
  prof completions fish > ~/.config/fish/completions/prof.fish
  source <(prof completions zsh)")]
pub struct Args {
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    // The generator panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::Cli::command(), "prof", &mut script);
    output::write_to(None, |out| out.write_all(&script))?;
    Ok(ExitCode::SUCCESS)
}
