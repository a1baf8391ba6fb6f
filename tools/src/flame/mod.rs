//! Flame graphs as SVG.

mod blocks;
mod svg;

pub use blocks::{Block, bottom_up, top_down};
pub use svg::{Graph, Look, Rgb};

use std::hash::BuildHasher;

use crate::view::Category;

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
