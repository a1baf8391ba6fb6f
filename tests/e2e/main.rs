//! Every test that needs real PHP, a module per topic. The harness is in `tests/src`.
