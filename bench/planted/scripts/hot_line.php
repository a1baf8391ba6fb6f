<?php
// Compares each name with every other.
function closest(string $name, array $names): int {
    $best = PHP_INT_MAX;
    foreach ($names as $other) {
        $best = min($best, levenshtein($name, $other)); // planted
    }
    return $best;
}

$names = array_map('md5', range(1, 400));
echo array_sum(array_map(fn (string $name): int => closest(strrev($name), $names), $names)), "\n";
