<?php
// A million distinct stacks: 2,000 functions, each of which calls ten others, six levels deep.
const FUNCTIONS = 2000;
mt_srand(1);
$code = 'namespace App\Generated;';
for ($n = 0; $n < FUNCTIONS; $n++) {
    $callees = array_map(fn (int $callee): string => "step_$callee(\$depth - 1);", array_rand(range(1, FUNCTIONS), 10));
    $code .= "function step_$n(\$depth) { for (\$i = 0; \$i < 200; \$i++); if (\$depth) { " . implode(' ', $callees) . " } }\n";
}
eval($code);
App\Generated\step_0(6);
