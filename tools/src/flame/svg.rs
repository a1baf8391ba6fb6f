//! inferno lays the blocks out. It gets numbers for names, which is faster and leaves no name that it could misread.
//! Its blocks then get their names, real units and colours, and `tools/web/src/svg.js` brings search and zoom.

use std::fmt::Write as _;
use std::io::{self, Write};

use inferno::flamegraph::{self, Direction, Options};
use rustc_hash::FxHashMap;

use super::Block;
use crate::view::{preorder, sum};
use crate::{text, web};

pub type Rgb = [u8; 3];

/// The width for which labels are cut where scripts do not run, as in an `<img>`, and that of a letter.
const IMAGE_WIDTH: f64 = 1180.0;
const LETTER_WIDTH: f64 = 7.3;
/// inferno adds widths up unchecked, and the script holds them in doubles.
const MAX_WIDTH: u64 = 1 << 48;

/// Heights in pixels: of the bar with the title and the controls, of a row of blocks, and of a line of the notes.
const BAR_HEIGHT: usize = 68;
const ROW_HEIGHT: usize = 16;
const LINE_HEIGHT: usize = 15;
/// The notes are wrapped to fit a window that is 800 pixels wide.
const NOTE_LETTERS: usize = 104;

pub struct Look {
    pub name: String,
    /// The function's file, which the search looks at too.
    pub path: Option<String>,
    /// For the tooltip. It must hold no parenthesis: the script takes the name to end at the last one.
    pub details: String,
    pub colour: Rgb,
}

pub struct Graph {
    pub title: String,
    /// Says what a colour means.
    pub legend: Vec<(Rgb, &'static str)>,
    /// Warnings and notes, which stand beside the root.
    pub footer: String,
    pub hangs_down: bool,
    /// The width of everything, drawn or not, and its look.
    pub whole: (u64, Look),
    pub blocks: Vec<(Block, Look)>,
}

impl Graph {
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut options = Options::default();
        options.no_javascript = true;
        options.frame_height = ROW_HEIGHT;
        options.direction = if self.hangs_down { Direction::Inverted } else { Direction::Straight };
        options.min_width = 0.0;
        // Keeps the order of the lines, last first.
        options.flame_chart = true;
        let mut plain = Vec::new();
        flamegraph::from_lines(&mut options, self.folded().lines().rev(), &mut plain)?;
        let dressed =
            str::from_utf8(&plain).ok().and_then(|plain| self.dress(plain)).map(|frames| self.document(&frames));
        out.write_all(dressed.ok_or_else(|| io::Error::other("inferno's SVG has an unknown form"))?.as_bytes())
    }

    /// Siblings stand in the order of their names. What is too narrow to draw counts as its parent's own.
    fn folded(&self) -> String {
        let blocks = &self.blocks;
        let depths = blocks.iter().fold(Vec::new(), |mut depths: Vec<u32>, (block, _)| {
            depths.push(block.parent.map_or(0, |parent| depths[parent as usize] + 1));
            depths
        });
        let mut order: Vec<usize> = (0..blocks.len()).collect();
        order.sort_by_key(|&at| (depths[at], &blocks[at].1.name));
        let mut ranks = vec![0; blocks.len()];
        order.iter().zip(0..).for_each(|(&at, rank)| ranks[at] = rank);

        let mut own: Vec<u64> = blocks.iter().map(|(block, _)| block.width).chain([self.whole.0]).collect();
        for (block, _) in blocks {
            let parent = &mut own[block.parent.map_or(blocks.len(), |parent| parent as usize)];
            *parent = parent.saturating_sub(block.width);
        }
        let scale = sum(own.iter().copied()) / MAX_WIDTH + 1;

        let (mut folded, mut stack, mut ends) = (String::new(), String::new(), Vec::new());
        for visit in preorder(order.len(), |rank| blocks[order[rank]].0.parent.map(|parent| ranks[parent as usize])) {
            let at = order[visit.node as usize];
            ends.truncate(visit.depth as usize);
            stack.truncate(ends.last().copied().unwrap_or(0));
            _ = write!(stack, ";{at:x}");
            ends.push(stack.len());
            if own[at] != 0 {
                _ = writeln!(folded, "{} {}", &stack[1..], own[at].div_ceil(scale));
            }
        }
        if own[blocks.len()] != 0 {
            _ = writeln!(folded, "gap {}", own[blocks.len()].div_ceil(scale));
        }
        folded
    }

    /// Takes the blocks out of inferno's SVG, and gives each its look.
    fn dress(&self, plain: &str) -> Option<Frames<'_>> {
        let mut frames = Frames { markup: String::new(), paths: Vec::new(), top: usize::MAX, bottom: 0 };
        let mut path_numbers = FxHashMap::default();
        for part in plain.split("<g><title>").skip(1) {
            let (token, part) = part.split_once(' ')?;
            let (place, part) = part.split_once("</title>")?.1.split_once(r#" fill=""#)?;
            let (between, part) = part.split_once('"')?.1.split_once("<text ")?;
            let text_place = part.split_once('>')?.0;
            let (id, Look { name, path, details, colour: [r, g, b] }) = match token {
                "all" => (r#" id="root""#, &self.whole.1),
                "gap" => continue,
                _ => ("", &self.blocks.get(usize::from_str_radix(token, 16).ok()?)?.1),
            };
            let y: usize = place.split_once(r#" y=""#)?.1.split_once('"')?.0.parse().ok()?;
            (frames.top, frames.bottom) = (frames.top.min(y), frames.bottom.max(y + ROW_HEIGHT));
            let percent: f64 = place.split_once(r#"width=""#)?.1.split_once('%')?.0.parse().ok()?;
            let label = text::xml(&fit(name, ((percent / 100.0 * IMAGE_WIDTH - 4.0) / LETTER_WIDTH) as usize));
            let mut data = String::new();
            if short(name) != name {
                _ = write!(data, r#" data-short="{}""#, text::xml(short(name)));
            }
            if let Some(path) = path {
                let number = path_numbers.entry(path).or_insert_with(|| {
                    frames.paths.push(path);
                    frames.paths.len() - 1
                });
                _ = write!(data, r#" data-path="{number}""#);
            }
            let (name, details, markup) = (text::xml(name), text::xml(details), &mut frames.markup);
            _ = write!(markup, r#"<g{id}><title>{name} ({details})</title>{place} fill="rgb({r},{g},{b})"{between}"#);
            _ = writeln!(markup, "<text {text_place}{data}>{label}</text></g>");
        }
        (frames.top < frames.bottom).then_some(frames)
    }

    /// The bar comes last, so that it covers the blocks that scroll under it.
    fn document(&self, Frames { markup, paths, top, bottom }: &Frames) -> String {
        let lines = textwrap::wrap(self.footer.trim(), NOTE_LETTERS);
        let (notes_height, frames_height) = (lines.len() * LINE_HEIGHT + 12, bottom - top);
        let height = BAR_HEIGHT + 4 + frames_height + notes_height;
        let (notes_y, frames_y) = match self.hangs_down {
            true => (BAR_HEIGHT, BAR_HEIGHT + notes_height),
            false => (height - notes_height + 4, BAR_HEIGHT + 4),
        };
        let shift = frames_y as i64 - *top as i64;
        let note = |line: &str| format!(r#"<tspan x="10" dy="{LINE_HEIGHT}">{} </tspan>"#, text::xml(line));
        let notes: String = lines.iter().map(|line| note(line)).collect();
        let entry = |([r, g, b], meaning): &(Rgb, &str)| {
            format!(r#"<tspan fill="rgb({r},{g},{b})">█</tspan> {} "#, text::xml(meaning))
        };
        let legend: String = self.legend.iter().map(entry).collect();
        let title = text::xml(&text::shorten(&self.title, 125));
        let paths = text::xml(&serde_json::Value::from(paths.as_slice()).to_string());
        let (style, script) = web::svg_style_and_script();
        format!(
            r##"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" xmlns:fg="http://github.com/jonhoo/inferno" width="1200" height="{height}" viewBox="0 0 1200 {height}">
<style>{style}</style>
<rect width="100%" height="100%" fill="#fcfcfa"/>
<svg id="frames" x="10" y="{shift}" width="{IMAGE_WIDTH}" height="{bottom}">
{markup}</svg>
<text id="notes" y="{notes_y}">{notes}</text>
<svg id="bar" height="{BAR_HEIGHT}">
<rect width="100%" height="100%" fill="#f1f1ee"/>
<text id="title" x="10" y="22">{title}</text>
<text x="10" y="43">{legend}</text>
<text id="details" x="10" y="61"/>
<foreignObject id="search" y="5" width="220" height="26"/>
<text id="matched" y="43"/>
<text id="unzoom" class="hide" y="61">Reset zoom</text>
</svg>
<metadata id="paths">{paths}</metadata>
<script><![CDATA[{{
{script}}}]]></script>
</svg>
"##
        )
    }
}

/// The blocks as SVG, the paths that they refer to by number, and the span of their `y` coordinates.
struct Frames<'a> {
    markup: String,
    paths: Vec<&'a str>,
    top: usize,
    bottom: usize,
}

/// A path without its directory, or a name without its namespace. Statements and URLs stay whole.
fn short(name: &str) -> &str {
    let is_path = name.starts_with('/') || name.starts_with("phar://");
    let first_word = name.split([' ', ':']).next().unwrap_or(name);
    let cut = if is_path { name.rfind('/') } else { first_word.rfind('\\') };
    // `\xff` is an escape, not a namespace.
    cut.map(|at| &name[at + 1..]).filter(|rest| is_path || !rest.starts_with('x')).unwrap_or(name)
}

/// Cuts a label as the script does, for where scripts do not run.
fn fit(name: &str, letters: usize) -> String {
    match [name, short(name)].into_iter().find(|name| name.chars().count() <= letters) {
        _ if letters < 3 => String::new(),
        Some(whole) => whole.to_owned(),
        None => short(name).chars().take(letters - 1).chain(['…']).collect(),
    }
}
