//! inferno lays the blocks out and brings search and zoom. It gets numbers for names, which is faster and leaves
//! no name that it could misread; names, real units and colours are then put into its output.

use std::fmt::Write as _;
use std::io::{self, Write};

use inferno::flamegraph::color::{BackgroundColor, Color};
use inferno::flamegraph::{self, Direction, Options};

use super::Block;
use crate::text;
use crate::view::{preorder, sum};

pub type Rgb = [u8; 3];

/// The width for which labels are cut where scripts do not run, as in an `<img>`, and that of a letter.
const IMAGE_WIDTH: f64 = 1180.0;
const LETTER_WIDTH: f64 = 7.3;
/// inferno adds widths up unchecked, and its script holds them in doubles.
const MAX_WIDTH: u64 = 1 << 48;

const LABEL_SCRIPT: &str = include_str!("../../web/src/flame-labels.js");

pub struct Look {
    pub name: String,
    /// For the tooltip. It must hold no parenthesis: the script takes the name to end at the last one.
    pub details: String,
    pub colour: Rgb,
}

pub struct Graph {
    pub title: String,
    /// Says what a colour means.
    pub legend: Vec<(Rgb, &'static str)>,
    /// Shown at the bottom until the pointer is on a block.
    pub footer: String,
    pub hangs_down: bool,
    /// The width of everything, drawn or not, and its look.
    pub whole: (u64, Look),
    pub blocks: Vec<(Block, Look)>,
}

impl Graph {
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut options = Options::default();
        options.title = text::shorten(&self.title, 100);
        options.subtitle = Some(String::new());
        options.name_type = String::new();
        options.direction = if self.hangs_down { Direction::Inverted } else { Direction::Straight };
        options.bgcolors = Some(BackgroundColor::Flat(Color { r: 252, g: 252, b: 250 }));
        options.min_width = 0.0;
        // Keeps the order of the lines, last first.
        options.flame_chart = true;
        let mut plain = Vec::new();
        flamegraph::from_lines(&mut options, self.folded().lines().rev(), &mut plain)?;
        let dressed = str::from_utf8(&plain).ok().and_then(|plain| self.dress(plain));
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

    fn dress(&self, plain: &str) -> Option<String> {
        let mut parts = plain.split("<g><title>");
        let (head, frames) = parts.next()?.split_once(r#"<svg id="frames""#)?;
        let (head, details) = head.split_once(r#"<text id="details""#)?;
        let head = format!("{head}<script><![CDATA[{LABEL_SCRIPT}]]></script>");
        let details = details.replacen("> <", &format!(">{} <", text::xml(&self.footer)), 1);
        let mut svg = format!(r#"{head}{}<text id="details"{details}<svg id="frames"{frames}"#, self.legend());
        for part in parts {
            let (token, part) = part.split_once(' ')?;
            let (place, part) = part.split_once("</title>")?.1.split_once(r#" fill=""#)?;
            let (between, part) = part.split_once('"')?.1.split_once("<text ")?;
            let (text_place, part) = part.split_once('>')?;
            let rest = part.split_once("</text></g>")?.1;
            let look = match token {
                "all" => Some(&self.whole.1),
                "gap" => None,
                _ => Some(&self.blocks.get(usize::from_str_radix(token, 16).ok()?)?.1),
            };
            if let Some(Look { name, details, colour: [r, g, b] }) = look {
                let percent: f64 = place.split_once(r#"width=""#)?.1.split_once('%')?.0.parse().ok()?;
                let label = text::xml(&fit(name, ((percent / 100.0 * IMAGE_WIDTH - 4.0) / LETTER_WIDTH) as usize));
                let short = Some(short(name)).filter(|short| short != name);
                let short = short.map_or(String::new(), |short| format!(r#" data-short="{}""#, text::xml(short)));
                let (name, details) = (text::xml(name), text::xml(details));
                _ = write!(svg, r#"<g><title>{name} ({details})</title>{place} fill="rgb({r},{g},{b})"{between}"#);
                _ = writeln!(svg, "<text {text_place}{short}>{label}</text></g>");
            }
            svg.push_str(rest);
        }
        Some(svg)
    }

    fn legend(&self) -> String {
        let entry = |([r, g, b], meaning): &(Rgb, &str)| {
            format!(r#"<tspan dx="14" fill="rgb({r},{g},{b})">█</tspan><tspan dx="4">{meaning}</tspan>"#)
        };
        let entries: String = self.legend.iter().map(entry).collect();
        format!(r#"<style>#search {{ opacity:0.7 }}</style><text x="50%" y="44" text-anchor="middle">{entries}</text>"#)
    }
}

/// A path without its directory, or a name without its namespace. Statements and URLs stay whole.
fn short(name: &str) -> &str {
    let is_path = name.starts_with('/') || name.starts_with("phar://");
    let first_word = name.split([' ', ':']).next().unwrap_or(name);
    let cut = if is_path { name.rfind('/') } else { first_word.rfind('\\') };
    // `\xff` is an escape, not a namespace.
    cut.map(|at| &name[at + 1..]).filter(|rest| is_path || !rest.starts_with('x')).unwrap_or(name)
}

/// What [`LABEL_SCRIPT`] does, for where scripts do not run.
fn fit(name: &str, letters: usize) -> String {
    match [name, short(name)].into_iter().find(|name| name.chars().count() <= letters) {
        _ if letters < 3 => String::new(),
        Some(whole) => whole.to_owned(),
        None => short(name).chars().take(letters - 1).chain(['…']).collect(),
    }
}
