<?php
// Composer's autoloader without its optimised map, with classes that may be in any of many folders.
require '/usr/share/php/Composer/Autoload/ClassLoader.php';

$loader = new Composer\Autoload\ClassLoader();
$loader->addPsr4('Shop\\', array_map(fn (int $number): string => __DIR__ . "/modules/$number/src", range(1, 80)));
$loader->register();
foreach (range(1, 1000) as $number) {
    class_exists("Shop\\Handler$number"); // planted
}
