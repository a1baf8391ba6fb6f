//! Properties that hold for any profile. The cases are random but seeded, so a failure repeats.

mod correction;
mod damage;
mod model;
mod rollup;
mod storage;
mod thinning;

use proptest::test_runner::{Config, RngSeed};

fn cases(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
