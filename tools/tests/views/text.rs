//! Users' text stays text, and output behaves in a shell.

use std::collections::BTreeSet;
use std::{fs, io};

use prof_profile::{Function, Kind, Label, Metric, Mode};

use crate::flamegraph::blocks;
use crate::support::*;

const NAMES: [&[u8]; 13] = [
    b"</script><b a=\"'&amp;]]>",
    b"\x1b[2J\x07",
    b"a;b",
    b"a\\x3bb",
    b"line\nbreak",
    b"\xff",
    b"\xfe",
    b"job 12",
    b"# x",
    b"f_[k]",
    b"-",
    b"all",
    b"",
];

fn odd() -> Place {
    let mut sketch = Sketch::new(Mode::Sample).timed(&[("/app/a <b>;\n\x1b.php #1", 1)]).url("/\x1b[31m<x>");
    sketch.summary.labels.push(Label { key: NAMES[1].into(), value: NAMES[0].into() });
    sketch.summary.warn("\x1b]0;title\x07--><");
    for name in NAMES {
        let function = sketch.recorder.stacks.function(Function::named(Kind::Span, name));
        let node = sketch.recorder.stacks.call(None, function, 0);
        sketch.recorder.add(Metric::Wall, node, MS);
    }
    Place::of(sketch)
}

#[test]
fn odd_names_stay_distinct_and_leave_each_format_valid() {
    let (place, functions) = (odd(), NAMES.len() + 1);
    assert_eq!(place.costs("").len(), functions);
    let folded = place.prof("export --format folded");
    let stacks = BTreeSet::from_iter(folded.lines().map(|line| line.strip_suffix(" 1000000").unwrap()));
    assert!(stacks.len() == functions && !folded.contains(';'), "{folded}");
    for command in ["flamegraph", "flamegraph --inverted", "diff . ."] {
        place.prof(&format!("{command} -o out.svg"));
        assert_eq!(blocks(&place).len(), functions + 1);
        assert_eq!(fs::read_to_string(place.join("out.svg")).unwrap().matches("</script>").count(), 1);
    }
    for format in ["speedscope", "chrome"] {
        serde_json::from_str::<serde_json::Value>(&place.prof(&format!("export --format {format}"))).unwrap();
    }
}

#[test]
fn no_escape_of_a_profile_reaches_the_terminal() {
    let place = odd();
    fs::write(place.join("prof.toml"), "[[budget]]\nmetric = 'peak'\nmax = '1KB'").unwrap();
    for command in ["top", "top --by stack", "top --function '*'", "list", "annotate", "diff . .", "check ."] {
        // With colours forced, nothing strips escapes on the way out.
        let output = place.prof_command(command).env("CLICOLOR_FORCE", "1").output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_has(&said, "\\x1b");
        assert!(!["\x1b[2J", "\x1b[31m<", "\x1b]", "\x1b.", "\x07"].iter().any(|raw| said.contains(raw)), "{said:?}");
    }
}

#[test]
fn a_terminal_gets_colours_unless_no_color_is_set() {
    let place = Place::of(shop());
    let line = format!("-qec '{} top' /dev/null", env!("CARGO_BIN_EXE_prof"));
    let on_terminal = |no_color| {
        let output = place.command("script", &line).env("TERM", "xterm").env("NO_COLOR", no_color).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    assert_has(&on_terminal(""), "\x1b[1m");
    let plain = on_terminal("1");
    assert!(plain.contains("md5") && !plain.contains('\x1b'), "{plain:?}");
}

#[test]
fn a_closed_pipe_is_no_error() {
    let place = Place::of(shop());
    let commands =
        ["top", "top --json", "list", "annotate", "diff . .", "flamegraph -o -", "completions bash", "--help"];
    let exports = ["folded", "pprof", "speedscope", "callgrind", "chrome"].map(|format| format!("export -f {format}"));
    for command in commands.into_iter().chain(exports.iter().map(String::as_str)) {
        let (_, closed) = io::pipe().map(|(reader, writer)| (drop(reader), writer)).unwrap();
        let status = place.prof_command(command).stdout(closed.try_clone().unwrap()).stderr(closed).status().unwrap();
        assert!(status.success(), "{command}: {status}");
    }
}

#[test]
fn each_command_has_examples_and_completions() {
    let place = Place::new();
    let help = place.prof("--help");
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands = Vec::from_iter(listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()));
    assert!(commands.contains(&"top"));
    for command in commands.into_iter().filter(|command| !["", "help"].contains(command)) {
        assert_has(&place.prof(&format!("{command} --help")), "Examples:");
    }
    fs::write(place.join("prof.bash"), place.prof("completions bash")).unwrap();
    let complete = "source prof.bash; COMP_WORDS=(prof top --gro); COMP_CWORD=2; _prof prof --gro top; echo $COMPREPLY";
    assert_eq!(place.tool("bash", &format!("-c '{complete}'")), "--growth\n");
}
