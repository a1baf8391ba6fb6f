<?php
// A template that sorts the whole list again for each of its rows.
require '/usr/share/php/Twig/autoload.php';

$twig = new Twig\Environment(new Twig\Loader\FilesystemLoader(__DIR__), ['cache' => __DIR__ . '/cache']);
$prices = array_map(fn (int $number): int => $number * 7919 % 2000, range(1, 2000));
echo strlen($twig->render('twig_line.twig', ['prices' => $prices])), "\n";
