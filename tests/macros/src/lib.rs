//! A `#[test]` that hands the function to `prof_tests::run_all`, as Rust's own runner cannot skip a running test.

use proc_macro::TokenStream;

#[proc_macro_attribute]
pub fn test(_: TokenStream, function: TokenStream) -> TokenStream {
    let mut from_keyword = function.clone().into_iter().skip_while(|token| token.to_string() != "fn");
    let name = from_keyword.nth(1).expect("#[test] belongs on a function");
    let entry = format!(
        "::prof_tests::submit! {{ ::prof_tests::Test {{ path: concat!(module_path!(), \"::{name}\"), run: {name} }} }}"
    );
    TokenStream::from_iter([function, entry.parse().unwrap()])
}
