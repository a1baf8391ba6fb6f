<?php
// Each leaf is the function of a fiber (PHP 8.1), which has a stack of its own and suspends straight after its work.
require __DIR__ . '/stopwatch.php';

function copy_arrays(array $items): void {
    while (true) { $copy = $items; $copy[0] = 1; $second = $copy[1]; unset($copy); Fiber::suspend($second); }
}
function join_texts(string $text): void { while (true) { Fiber::suspend(($text . $text)[0]); } }
function count_up(int $to): int { for ($sum = $i = 0; $i < $to; $i++) { $sum += $i; } return $sum; }

($copies = new Fiber('copy_arrays'))->start(range(1, 20000));
($joins = new Fiber('join_texts'))->start(str_repeat('x', 400000));
for ($end = deadline(); ($a = hrtime(true)) < $end;) {
    $copies->resume();  $b = hrtime(true);
    $joins->resume();   $c = hrtime(true);
    count_up(10000);    $d = hrtime(true);
    spent(['copy_arrays' => $b - $a, 'join_texts' => $c - $b, 'count_up' => $d - $c]);
}
