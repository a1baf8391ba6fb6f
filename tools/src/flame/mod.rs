//! Flame graphs as SVG.

mod blocks;
mod svg;

pub use blocks::{Block, bottom_up, top_down};
pub use svg::{Graph, Look, Rgb};

use std::hash::BuildHasher;
use std::path::Path;

use anyhow::{Result, bail};

use crate::text;
use crate::view::Category;

/// Refuses a name under which a browser or a viewer would take an SVG for something else.
pub fn check_file_name(path: &Path) -> Result<()> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let advice = match extension.as_str() {
        "html" | "htm" => "Name it .svg, or use `prof report` for a page that holds a flame graph.",
        "png" | "jpg" | "jpeg" | "gif" | "webp" | "pdf" | "json" => "Name it .svg.",
        _ => return Ok(()),
    };
    bail!("a flame graph is an SVG, which {} would not open as. {advice}", text::path(path))
}

pub fn colour_of(category: Category) -> Rgb {
    match category {
        Category::Application => [245, 160, 80],
        Category::Vendor => [125, 180, 232],
        Category::Builtin => [135, 205, 125],
        Category::Engine => [185, 185, 190],
        Category::External => [205, 155, 230],
    }
}

/// Lightens a colour by an amount that follows from the name, which sets neighbours apart.
pub fn shade(colour: Rgb, name: &str) -> Rgb {
    blend(colour, [255; 3], (rustc_hash::FxBuildHasher.hash_one(name) % 36) as f64 / 100.0)
}

/// `share` of the way from one colour to another.
pub fn blend(from: Rgb, to: Rgb, share: f64) -> Rgb {
    std::array::from_fn(|at| (f64::from(from[at]) * (1.0 - share) + f64::from(to[at]) * share).round() as u8)
}
