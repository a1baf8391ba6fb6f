<?php
// Three lines of one function cost 1:3:6. The stopwatch names them by their numbers.
require __DIR__ . '/stopwatch.php';

function three_lines(): void {
    $a = hrtime(true);
    for ($sum = $i = 0; $i < 2000; $i++) { $sum += $i; }   $b = hrtime(true);
    for ($sum = $i = 0; $i < 6000; $i++) { $sum += $i; }   $c = hrtime(true);
    for ($sum = $i = 0; $i < 12000; $i++) { $sum += $i; }  $d = hrtime(true);
    spent([__LINE__ - 3 => $b - $a, __LINE__ - 2 => $c - $b, __LINE__ - 1 => $d - $c]);
}

for ($end = deadline(); hrtime(true) < $end;) { three_lines(); }
