<?php
// Twig without a cache, so that each run compiles every template.
require '/usr/share/php/Twig/autoload.php';

$row = '{% for p in products %}<li class="{{ loop.index is odd ? "odd" : "even" }}">{{ p|title }}</li>{% endfor %}';
$templates = array_map(fn (int $number): string => str_repeat("$row $number", 20), range(1, 40));
$twig = new Twig\Environment(new Twig\Loader\ArrayLoader($templates));
foreach (array_keys($templates) as $name) {
    $twig->render((string) $name, ['products' => ['heron']]); // planted
}
