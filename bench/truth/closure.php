<?php
// The leaves are closures with no loop and no call. One lasts, and the other is made and freed in each round.
require __DIR__ . '/stopwatch.php';

function name_of(Closure $closure): string {
    return '{closure:closure.php:' . (new ReflectionFunction($closure))->getStartLine() . '}';
}
function make_join(string $text): Closure { return function () use ($text): string { return ($text . $text)[0]; }; }
function count_up(int $to): int { for ($sum = $i = 0; $i < $to; $i++) { $sum += $i; } return $sum; }
$copy = function (array $items): int { $items[0] = 1; $second = $items[1]; unset($items); return $second; };

$items = range(1, scaled(20000));
$text = str_repeat('x', scaled(400000));
[$copyName, $joinName] = [name_of($copy), name_of(make_join(''))];
for ($end = deadline(); ($a = hrtime(true)) < $end;) {
    $copy($items);       $b = hrtime(true);
    make_join($text)();  $c = hrtime(true);
    count_up(10000);     $d = hrtime(true);
    spent([$copyName => $b - $a, $joinName => $c - $b, 'count_up' => $d - $c]);
}
