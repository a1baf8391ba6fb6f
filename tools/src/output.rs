//! Where results and messages go. Unlike `println!`, nothing here panics on a closed pipe, and styles are
//! dropped under `NO_COLOR` or when the stream is no terminal.

use std::fmt;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use anstyle::{AnsiColor, Style};
use anyhow::{Result, anyhow, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use unicode_width::UnicodeWidthStr;

use crate::text;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const CAUTION: Style = AnsiColor::Yellow.on_default().bold();

/// Tells the user something on stderr.
macro_rules! note {
    ($($words:tt)*) => { $crate::output::message("prof", $crate::output::DIM, format_args!($($words)*)) };
}

/// Warns on stderr.
macro_rules! warning {
    ($($words:tt)*) => { $crate::output::message("warning", $crate::output::CAUTION, format_args!($($words)*)) };
}

pub fn message(label: &str, style: Style, words: fmt::Arguments) {
    let lines: Vec<String> = words.to_string().lines().map(text::safe).collect();
    let _ = writeln!(anstream::stderr(), "{style}{label}:{style:#} {}", lines.join("\n"));
}

#[derive(Debug)]
pub struct ClosedPipe;

impl fmt::Display for ClosedPipe {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("the output was closed")
    }
}

/// Prints text that may hold styles to stdout.
pub fn print(styled: &str) -> Result<()> {
    anstream::stdout().lock().write_all(styled.as_bytes()).map_err(stdout_error)
}

/// Prints text that may hold styles to stderr.
pub fn eprint(styled: &str) {
    let _ = anstream::stderr().lock().write_all(styled.as_bytes());
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    write_to(None, |out| {
        serde_json::to_writer(&mut *out, value)?;
        writeln!(out)
    })
}

/// Whether an `-o` value stands for stdout.
pub fn is_stdout(path: &Path) -> bool {
    path == Path::new("-")
}

/// Lets `write` fill a file, or stdout for `None` and `-`. It refuses to overwrite a profile.
pub fn write_to(path: Option<&Path>, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let fill = |target: &mut dyn Write| {
        let mut out = BufWriter::with_capacity(1 << 16, target);
        write(&mut out).and_then(|()| out.flush())
    };
    let Some(path) = path.filter(|path| !is_stdout(path)) else {
        return fill(&mut io::stdout().lock()).map_err(stdout_error);
    };
    if is_profile(path) {
        bail!("{} is a profile, and would be lost. Pass -o with another name.", text::path(path));
    }
    File::create(path)
        .and_then(|mut file| fill(&mut file))
        .map_err(|cause| anyhow!("cannot write {}: {cause}. Pass -o with a path you can write to.", text::path(path)))
}

fn is_profile(path: &Path) -> bool {
    use prof_profile::read::{self, Error};
    let is_ours = |file: File| !matches!(read::from_reader(file.take(64)), Err(Error::Foreign | Error::Empty));
    path.is_file() && File::open(path).is_ok_and(is_ours)
}

fn stdout_error(cause: io::Error) -> anyhow::Error {
    match cause.kind() {
        io::ErrorKind::BrokenPipe => anyhow::Error::msg(ClosedPipe),
        _ => anyhow!("cannot write to stdout: {cause}"),
    }
}

/// A bar on stderr, if that is a terminal. It clears itself when dropped.
pub fn progress(doing: &'static str, steps: usize) -> ProgressBar {
    /// Fewer files are done before a bar could be read.
    const WORTH_A_BAR: usize = 50;
    if steps < WORTH_A_BAR {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len}").expect("a valid template");
    ProgressBar::new(steps as u64).with_style(style).with_message(doing).with_finish(ProgressFinish::AndClear)
}

/// What `--limit` comes to, where 0 stands for all.
pub fn row_limit(typed: Option<usize>, default: Option<usize>) -> usize {
    typed.or(default).filter(|&limit| limit > 0).unwrap_or(usize::MAX)
}

/// Columns of text under a bold header. A title that starts with `>` aligns its column to the right.
pub fn table(titles: &[impl AsRef<str>], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    const WIDEST: usize = 70;
    let header: Vec<String> = titles.iter().map(|title| title.as_ref().trim_start_matches('>').to_owned()).collect();
    let mut rows: Vec<Vec<String>> = std::iter::once(header).chain(rows).collect();
    let room = terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into());
    if let Some(room) = room {
        fit(titles.len(), &mut rows, room);
    }
    // One long statement sticks out, rather than push every row aside.
    let widths = column_widths(titles.len(), &rows, if room.is_some() { usize::MAX } else { WIDEST });
    let mut table = String::new();
    for (row, style) in rows.iter().zip(std::iter::once(BOLD).chain(std::iter::repeat(Style::new()))) {
        let cells = row.iter().zip(titles).zip(&widths).map(|((cell, title), width)| {
            let padding = " ".repeat(width.saturating_sub(cell.width()));
            if title.as_ref().starts_with('>') { format!("{padding}{cell}  ") } else { format!("{cell}{padding}  ") }
        });
        table += &format!("{style}{}{style:#}\n", cells.collect::<String>().trim_end());
    }
    table
}

/// Of each column's widest cell, among those within the limit.
fn column_widths(columns: usize, rows: &[Vec<String>], limit: usize) -> Vec<usize> {
    let widths =
        |column| rows.iter().filter_map(move |row: &Vec<String>| row.get(column)).map(|cell: &String| cell.width());
    (0..columns).map(|column: usize| widths(column).filter(|&width| width <= limit).max().unwrap_or(0)).collect()
}

/// Shortens the widest columns until the rows fit, or no column is wider than an id.
fn fit(columns: usize, rows: &mut [Vec<String>], room: usize) {
    const NARROWEST: usize = 31;
    let widths = column_widths(columns, rows, usize::MAX);
    let fits = |&limit: &usize| widths.iter().map(|&width| width.min(limit) + 2).sum::<usize>() <= room + 2;
    let limit = (NARROWEST..=room).rev().find(fits).unwrap_or(NARROWEST);
    rows.iter_mut().flatten().for_each(|cell| *cell = text::shorten(cell, limit));
}
