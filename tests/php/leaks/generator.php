<?php
// A generator that nobody finishes keeps all the lines that it has read.
require __DIR__ . '/check.php';
final class Reader { public $lines; }
function lines(): Generator {
    $seen = [];
    for ($number = 0;; $number++) { yield $seen[] = str_repeat('x', 200) . $number; }
}
$reader = new Reader();
for ($reader->lines = lines(), $job = 0; $job < 40000; $job++) { $reader->lines->next(); }
check(fn () => $reader->lines = null);
