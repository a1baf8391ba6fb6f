use std::fs;

use prof_profile::{Frame, Function, Kind, Metric, Mode, Node, Op, OpCounts};

use crate::flamegraph::{blocks, find};
use crate::support::*;

const SOURCE: &str = "<?php\r\nfunction work() {\r\n\t$a = md5('x');\r\n\treturn inner();\r\n}\r\nwork();\r\n";

fn sampled(place: &Place) -> Sketch {
    fs::write(place.join("a.php"), SOURCE).unwrap();
    let work = format!("work @{}:2", place.join("a.php").display());
    Sketch::new(Mode::Sample).timed(&[
        (&format!("{work} #3 > md5"), 30),
        (&format!("{work} #4"), 10),
        (&format!("{work} #4 > inner @/gone.php:1 #2"), 60),
    ])
}

#[test]
fn each_line_has_its_cost_beside_it() {
    let place = Place::new();
    sampled(&place).save(&place);
    let text = place.prof("annotate --function work");
    assert_has(&text, "work a.php:2\nself 40.0 ms (40.0%) with built-in functions, total 100 ms");
    assert_has(&text, "30.0 ms 30.0% 30.0 ms 3 │ $a = md5('x');\n 10.0 ms 10.0% 70.0 ms 4 │ return inner();\n");
    assert!(text.ends_with("5 │ }\n"), "{text}");
    place.refuses("annotate --function md5", "no lines of PHP");
    place.refuses("annotate --opcodes", "PROF_MODE=opcode");
}

#[test]
fn a_source_that_has_moved_or_changed_is_not_shown() {
    let place = Place::new();
    sampled(&place).save(&place);
    fs::create_dir(place.join("moved")).unwrap();
    fs::rename(place.join("a.php"), place.join("moved/a.php")).unwrap();
    assert_has(&place.prof("annotate"), "a.php is gone");
    let mapped = format!("annotate --path-map {}=moved", place.as_ref().display());
    assert_has(&place.prof(&mapped), "3 │ $a = md5");

    fs::write(place.join("moved/a.php"), format!("\n{SOURCE}")).unwrap();
    let text = place.prof(&mapped);
    assert_has(&text, "has changed since the run");
    assert_has(&text, "30.0 ms 3 │\n");
}

#[test]
fn a_long_function_is_cut_down_to_its_hot_lines_unless_it_is_asked_for() {
    let line = |sketch: Sketch, n| sketch.timed(&[(&format!("long @/gone.php:1 #{n}"), if n == 50 { 100 } else { 1 })]);
    let place = Place::of((1..100).fold(Sketch::new(Mode::Sample), line));
    let text = place.prof("annotate");
    assert!(text.contains(" 50 │") && !text.contains(" 70 │"), "{text}");
    assert_has(&place.prof("annotate --function long"), "1.00 ms 70 │");
}

#[test]
fn opcodes_stand_under_their_lines() {
    let place = Place::new();
    let mut sketch = sampled(&place).and(|summary| summary.mode = Mode::Opcode as i32);
    let stacks = &mut sketch.recorder.stacks;
    let function = stacks[stacks.nodes()[0].frame].function;
    let frames = [(0, 3, "ZEND_DO_ICALL"), (1, 3, "ZEND_ASSIGN"), (2, 4, "ZEND_RETURN")].map(|(index, line, name)| {
        let op = Some(Op { index, opcode: stacks.opcode(name.into()) });
        stacks.push_frame(Frame { op, ..Frame::at(function, line) })
    });
    let (call, sleep) = (stacks.node(Node { parent: None, frame: frames[0] }), Function::named(Kind::Builtin, "sleep"));
    let sleep = stacks.function(sleep);
    let sleep = stacks.call(Some(call), sleep, 0);
    sketch.recorder.add(Metric::Wall, call, 100 * MS);
    sketch.recorder.add(Metric::Wall, sleep, 800 * MS);
    sketch.recorder.op_counts.push(OpCounts::new(0, frames[0].0, &[1000, 999, 0]));
    sketch.save(&place);

    let text = place.prof("annotate --opcodes -n 1");
    assert_has(&text, "1,000 3 │ $a = md5('x');\n 900 ms 90.0% 900 ms 1,000 │ 0000 DO_ICALL\n 999 │ 0001 ASSIGN\n");
    assert_has(&text, "0 │ 0002 RETURN");
    assert_has(&place.prof("top --by opcode"), "900 ms 90.0% 1,000 0000 DO_ICALL a.php:3 work");
    place.prof("flamegraph --opcodes -o out.svg");
    find(&blocks(&place), "0000 DO_ICALL (a.php:3) (100 ms");
}
