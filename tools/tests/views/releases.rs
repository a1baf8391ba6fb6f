//! The same code in several roots.

use std::fs;

use prof_profile::Mode;

use crate::support::*;

fn release(root: &str, declared: u32) -> Sketch {
    let main = format!("{root}/public/index.php #3");
    Sketch::new(Mode::Sample).computing(&[
        (&format!("{main} > App\\Cart::total @{root}/src/Cart.php:{declared} #{}", declared + 2), 100),
        (&format!("{main} > {{closure:routes.php:4}} @{root}/routes.php:4 #5 > {root}/views/cart.php #1"), 10),
    ])
}

#[test]
fn a_function_is_one_row_in_any_roots_and_has_its_newest_place() {
    let place = Place::new();
    for (root, declared) in [("/srv/releases/101", 10), ("/home/ann/shop", 10), ("/srv/releases/102", 30)] {
        release(root, declared).save(&place);
    }
    let costs = place.costs(".");
    assert_eq!(costs.len(), 4, "{costs:?}");
    assert_eq!([costs["App\\Cart::total"][0], costs["/srv/releases/102/views/cart.php"][0]], [300 * MS, 30 * MS]);
    assert_has(&place.prof("top . --by line"), "300 ms 90.9% /srv/releases/102/src/Cart.php:32");
}

#[test]
fn two_plugins_that_bundle_one_library_stay_apart() {
    let place = Place::new();
    for plugin in ["a", "b"] {
        let root = format!("/www/wp-content/plugins/{plugin}");
        Sketch::new(Mode::Sample)
            .computing(&[(&format!("{root}/main.php #1 > Lib::run @{root}/lib/Lib.php:1 #2"), 10)])
            .save(&place);
    }
    assert_eq!(place.costs(". --by package").into_keys().collect::<Vec<_>>(), ["plugin a", "plugin b"]);
}

#[test]
fn a_path_map_takes_a_wildcard_and_says_when_it_fits_nothing() {
    let place = Place::of(release("/srv/releases/101", 10));
    fs::create_dir(place.join("here")).unwrap();
    assert_has(&place.prof("top --path-map '/srv/releases/*=here'"), "App\\Cart::total here/src/Cart.php:10");
    assert_has(&place.attempt("top --path-map /srv/rel=here").1, "no path starts with /srv/rel.");
    place.refuses("top --path-map '/srv/*=/a/*'", "only FROM may hold a *");
}
