<?php
// Makes generators, and calls one method on twenty classes, a third of them through __call.
require_once __DIR__ . '/lib.php';

for ($i = 0; $i < 20; $i++) {
    $method = $i % 3 ? "area(\$n) { return \$n + $i; }" : "__call(\$name, \$given) { return \$given[0] * $i; }";
    // In files, because the JIT leaves eval'd code alone.
    file_put_contents("Shape$i.php", "<?php class Shape$i { function $method }");
    require "./Shape$i.php";
    $shapes[] = (new ReflectionClass("Shape$i"))->newInstance();
}

function each_of(array $shapes) {
    foreach ($shapes as $shape) { yield $shape; }
}

function relay(array $shapes) {
    yield from each_of($shapes);
}

function total(array $shapes, int $rounds): int {
    for ($sum = $round = 0; $round < $rounds; $round++) {
        foreach (relay($shapes) as $shape) { $sum += strlen(str_repeat('x', $shape->area($round % 7))); }
    }
    return $sum;
}

report([total($shapes, (int) $argv[1]), (int) jit_is_on()]);
