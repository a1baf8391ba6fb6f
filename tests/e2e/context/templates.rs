//! Templates of Twig and Smarty, by their own names and lines.

use prof_tests::*;

use super::for_frameworks;

fn twig_templates_have_their_names_and_lines(mode: Mode) {
    let code = r"require '/usr/share/php/Twig/autoload.php';
        $twig = new Twig\Environment(new Twig\Loader\FilesystemLoader(getcwd()), ['cache' => $argv[1] ?: false]);
        $twig->addFunction(new Twig\TwigFunction('work', 'work'));
        $twig->render('shop/cart.twig');";
    let cart = "{% extends 'layout.twig' %}\n{% block body %}\n{% set a = 1 %}\n\n{{ work() }}\n{% endblock %}";
    let layout = "<html>\n{{ work() }}\n{% block body %}{% endblock %}";
    for (cache, php) in [("", Php::code(code)), ("cache", Php::code(code).opcache())] {
        let php = for_frameworks(php).file("shop/cart.twig", cart).file("layout.twig", layout);
        let ran = php.arg(cache).mode(mode).run().clean();
        let (profile, block) = (ran.profile(), "[view] shop/cart.twig (block body)");
        profile.assert_has(&["[view] shop/cart.twig", "[view] layout.twig > work", &format!("{block} > work")]);
        let file = profile.function(block).file.unwrap();
        assert_eq!(
            profile.profile.stacks[file].path,
            ran.scratch.join("shop/cart.twig").as_os_str().as_encoded_bytes()
        );
        assert!(profile.names(Kind::User).iter().all(|name| !name.starts_with("__Twig")), "{profile:?}");
        if mode == Mode::Sample {
            // The layout's third line holds the block.
            let lines = |name| profile.by_line(Metric::Wall, name).into_iter().filter(|&(line, _)| line != 3);
            let hottest = |name| lines(name).max_by_key(|&(_, time)| time).unwrap().0;
            assert_eq!([block, "[view] layout.twig"].map(hottest), [5, 2], "{profile:?}");
        }
    }
}

#[test]
fn a_smarty_template_has_its_name() {
    let code = "require '/usr/share/php/smarty4/bootstrap.php';
        $smarty = (new Smarty())->setTemplateDir(getcwd() . '/templates')->setCompileDir('compiled');
        $smarty->registerPlugin('function', 'work', fn () => work());
        $smarty->fetch('shop/cart.tpl');";
    let php = for_frameworks(Php::code(code)).file("templates/shop/cart.tpl", "{work}{include 'line.tpl'}");
    let profile = php.file("templates/line.tpl", "{work}").mode(Mode::Sample).profile();
    for template in ["[view] shop/cart.tpl", "[view] line.tpl"] {
        assert!(profile.total(Metric::Wall, template) > 0, "{profile:?}");
    }
    assert!(profile.names(Kind::User).iter().all(|name| !name.starts_with("content_")), "{profile:?}");
}

#[test]
fn a_template_in_plain_php_has_its_name() {
    let code = "function load_template($path) { extract(['title' => 'Cart']); require $path; }
        load_template(getcwd() . '/themes/plain/cart.php');";
    let profile = Php::code(code).file("themes/plain/cart.php", "<?php work();").mode(Mode::Sample).profile();
    profile.assert_has(&["load_template > [view] plain/cart.php > *cart.php > work"]);
}

in_every_mode!(twig_templates_have_their_names_and_lines);
