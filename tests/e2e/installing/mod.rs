//! From a build to a flame graph by each route, and `prof install` and `prof doctor` on the way.

mod doctor;
mod install;
pub mod machine;
mod release;
mod routes;
