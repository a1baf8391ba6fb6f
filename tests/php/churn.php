<?php
// Makes and frees every kind of short-lived code for $argv[1] seconds, and checks each result.
require_once __DIR__ . '/lib.php';

class Magic {
    public $self;
    function __call($name, $given) { return $given[0]; }
}

function descend(int $depth): int {
    return $depth ? descend($depth - 1) + 1 : 0;
}

file_put_contents('part.php', '<?php return function ($n) { yield $n; };');
for ($n = 0, $end = hrtime(true) + $argv[1] * 1e9; hrtime(true) < $end || $n < 100; $n++) {
    $magic = new Magic();
    $magic->self = $magic;
    $results = [
        (function () use ($n) { return $n; })->__invoke(),
        (function () use ($n) { yield from (require './part.php')($n); })()->current(),
        eval("return $n;"),
        (eval('return fn ($n) => $n;'))($n),
        Closure::fromCallable([$magic, "name$n"])($n),
        Prof\span('span ' . $n % 10, fn () => $n),
        // Past the first page of the VM's stack, which is then freed.
        $n % 64 ? $n : descend(4000) - 4000 + $n,
    ];
    if (PHP_VERSION_ID >= 80100) {
        $fiber = new Fiber(function ($n) { Fiber::suspend($n); });
        $results[] = $fiber->start($n);
        $n % 2 && $fiber->resume();
    }
    if (array_unique($results) !== [$n]) {
        exit("wrong in round $n");
    }
}
echo 'right';
