use prof_profile::{Metric, Mode};

use crate::support::*;

pub struct Block {
    pub title: String,
    pub fill: [u8; 3],
    y: u32,
    width: u64,
}

/// Checks that `out.svg` is well-formed, and reads it.
pub fn blocks(place: &Place) -> Vec<Block> {
    let block = |line: &str| {
        let between = |from: &str, to: &str| Some(line.split_once(from)?.1.split_once(to)?.0);
        let fill = Vec::from_iter(between("rgb(", ")")?.split(',').map(|part| part.parse().unwrap()));
        Some(Block {
            title: between("<title>", "</title>")?.into(),
            fill: fill.try_into().ok()?,
            y: between(" y=\"", "\"")?.parse().ok()?,
            width: between("fg:w=\"", "\"")?.parse().ok()?,
        })
    };
    place
        .tool("xmllint", "--nonet --xpath \"//*[local-name()='g']\" out.svg")
        .lines()
        .map(block)
        .map(Option::unwrap)
        .collect()
}

#[track_caller]
pub fn find<'a>(blocks: &'a [Block], start: &str) -> &'a Block {
    let titles = Vec::from_iter(blocks.iter().map(|block| &block.title));
    blocks.iter().find(|block| block.title.starts_with(start)).unwrap_or_else(|| panic!("no {start} in {titles:#?}"))
}

fn draw(sketch: Sketch, options: &str) -> Vec<Block> {
    let place = Place::of(sketch);
    place.prof(&format!("flamegraph -o out.svg {options}"));
    blocks(&place)
}

#[test]
fn blocks_have_real_units_and_the_colour_of_their_origin() {
    let blocks = draw(shop(), "");
    let (cart, query) =
        (find(&blocks, "App\\Cart::total (550 ms, 55.0%)"), find(&blocks, "PDO::query (400 ms, 40.0%)"));
    assert_eq!((cart.width, cart.y), (550 * MS, query.y + 16));
    let strongest = |block: &Block| (0..3).max_by_key(|&at| block.fill[at]).unwrap();
    assert_eq!([cart, query, find(&blocks, "Twig")].map(strongest), [0, 1, 2]);
    let [red, _, blue] = find(&blocks, "[gc]").fill;
    assert!(red.abs_diff(blue) < 10);
}

#[test]
fn a_narrow_block_drops_its_namespace_first() {
    let stacks = [("Shop\\Model\\Cart::total", 8), ("mysqli_real_connect", 6), ("Shop\\wide", 86)];
    let svg = Place::of(Sketch::new(Mode::Sample).timed(&stacks)).prof("flamegraph -o -");
    for label in [">Cart::total<", ">mysqli_r…<", ">Shop\\wide<"] {
        assert_has(&svg, label);
    }
}

#[test]
fn an_inverted_graph_starts_from_the_leaves() {
    let blocks = draw(shop(), "--inverted");
    let md5 = find(&blocks, "md5 (120 ms");
    assert_eq!(md5.y, find(&blocks, "all (1.00 s").y + 16);
    assert_eq!(find(&blocks, "App\\Cart::total (50.0 ms").y, md5.y + 16);
}

#[test]
fn a_name_that_promises_another_format_is_refused() {
    let place = Place::of(shop());
    place.refuses("flamegraph -o out.HTML", "use `prof report`");
    assert!(!place.join("out.HTML").exists());
}

#[test]
fn lines_are_leaves() {
    let blocks = draw(shop(), "--lines");
    assert_eq!(find(&blocks, "Cart.php:11 (100 ms").y + 16, find(&blocks, "App\\Cart::total").y);
}

#[test]
fn what_is_too_narrow_to_draw_keeps_its_room() {
    for options in ["", "--inverted"] {
        let start = Sketch::new(Mode::Sample).with(Metric::Wall, &[("/app/index.php > wide", 20_000)]);
        let sketch =
            (0..20_000).fold(start, |sketch, n| sketch.with(Metric::Wall, &[(&format!("/app/index.php > f{n}"), 1)]));
        let blocks = draw(sketch, options);
        assert_eq!((blocks.len(), find(&blocks, "all").width), (3, 40_000));
        find(&blocks, "wide (20.0 µs, 50.0%)");
    }
}

#[test]
fn any_depth_and_any_amount_will_do() {
    let deep = vec!["down @/app/a.php:1 #2"; 100_000].join(" > ");
    let place = Place::of(Sketch::new(Mode::Sample).with(Metric::Wall, &[(&deep, u64::MAX), ("other", u64::MAX)]));
    for command in ["flamegraph -o out.svg", "flamegraph --inverted -o out.svg", "diff . . -o out.svg"] {
        place.prof(command);
        find(&blocks(&place), "down");
    }
    assert_eq!(place.costs("--fold-recursion")["down"], [u64::MAX; 2]);
}

#[test]
fn a_merge_says_that_it_sums() {
    let place = Place::of(shop().url("/a"));
    shop().url("/b").save(place.join("."));
    assert_has(&place.prof("flamegraph . -o -"), "summed over 2 requests");
}
