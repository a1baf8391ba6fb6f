//! What to do about an empty directory.

use crate::select::Dirs;
use crate::text;
use crate::web::Advice;

/// Ways to record profiles that end up where `dirs` looks.
pub fn advice(dirs: &Dirs) -> Vec<Advice> {
    let dir = dirs.chosen().map(|dir| text::path(&std::path::absolute(&dir).unwrap_or(dir)));
    let variable = dir.as_ref().map(|dir| format!("PROF_DIR={} ", shlex::try_quote(dir).unwrap_or_default()));
    // Nothing is expanded between single quotes in an ini file, and nothing can escape one.
    let quoted = |dir: &String| if dir.contains('\'') { format!("\"{dir}\"") } else { format!("'{dir}'") };
    let setting = dir.as_ref().map(|dir| format!("\nprof.dir = {}", quoted(dir)));
    let access = match dir {
        Some(_) => "Its user must be able to write to the directory, and you to read its files.",
        None => "Its profiles belong to its user, so start prof serve as that user or with sudo.",
    };
    vec![
        Advice {
            text: "For a script:".into(),
            code: format!("{}prof run -- php script.php", variable.unwrap_or_default()),
        },
        Advice {
            text: format!("For every web request, put this into php.ini and restart the server. {access}"),
            code: format!("prof.enable = 1{}", setting.unwrap_or_default()),
        },
        Advice { text: "If none appears, this says why:".into(), code: "sudo prof doctor".into() },
    ]
}
