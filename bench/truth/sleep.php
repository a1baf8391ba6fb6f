<?php
// One long wait, which a signal would cut short.
require __DIR__ . '/stopwatch.php';

$a = hrtime(true);
sleep((int) ($argv[1] ?? 5));
spent(['sleep' => hrtime(true) - $a]);
