<?php
// Over half a million distinct stacks, which the seed chooses: 2,000 functions, each of which calls ten others.
const FUNCTIONS = 2000;
mt_srand($seed = (int) ($argv[1] ?? 1));
$code = 'namespace App\Generated;';
for ($n = 0; $n < FUNCTIONS; $n++) {
    $callees = array_map(fn (int $callee): string => "step_$callee(\$depth - 1);", array_rand(range(1, FUNCTIONS), 10));
    $code .= "function step_$n(\$depth) { for (\$i = 0; \$i < 200; \$i++); if (\$depth) { " . implode(' ', $callees) . " } }\n";
}
eval($code);
for ($n = 0; $n < 5; $n++) { ('App\Generated\step_' . (5 * $seed + $n))(5); }
