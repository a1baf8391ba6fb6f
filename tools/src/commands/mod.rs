//! One module per command. Each has `Args`, whose doc comment is the command's help, and `run`.

use std::process::ExitCode;

pub mod annotate;
pub mod attach;
pub mod check;
pub mod clean;
pub mod completions;
pub mod diff;
pub mod doctor;
pub mod explain;
pub mod export;
pub mod flamegraph;
pub mod install;
pub mod list;
pub mod push;
pub mod report;
pub mod run;
pub mod serve;
pub mod stacks;
pub mod top;

macro_rules! commands {
    ($($variant:ident $module:ident,)*) => {
        #[derive(clap::Subcommand)]
        pub enum Command {
            $($variant(Box<$module::Args>),)*
        }

        impl Command {
            pub fn run(self) -> anyhow::Result<ExitCode> {
                match self {
                    $(Self::$variant(args) => $module::run(*args),)*
                }
            }
        }
    };
}

// In the order of `prof --help`.
commands! {
    Run run,
    Attach attach,
    Stacks stacks,
    Explain explain,
    Top top,
    Flamegraph flamegraph,
    Report report,
    Serve serve,
    Annotate annotate,
    Diff diff,
    Check check,
    Export export,
    List list,
    Push push,
    Clean clean,
    Install install,
    Doctor doctor,
    Completions completions,
}
