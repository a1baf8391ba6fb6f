<?php
// The leaves are generators, whose frames lie on the heap. Neither passes an interrupt check between its work and its yield.
require __DIR__ . '/stopwatch.php';

function copy_arrays(array $items): Generator {
    while (true) { $copy = $items; $copy[0] = 1; $second = $copy[1]; unset($copy); yield $second; }
}
function join_text(string $text): Generator { yield ($text . $text)[0]; }
function count_up(int $to): int { for ($sum = $i = 0; $i < $to; $i++) { $sum += $i; } return $sum; }

$copies = copy_arrays(range(1, scaled(20000)));
$text = str_repeat('x', scaled(400000));
for ($end = deadline(); ($a = hrtime(true)) < $end;) {
    $copies->next();              $b = hrtime(true);
    join_text($text)->current();  $c = hrtime(true);
    count_up(10000);              $d = hrtime(true);
    spent(['copy_arrays' => $b - $a, 'join_text' => $c - $b, 'count_up' => $d - $c]);
}
