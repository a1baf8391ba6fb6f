<?php
// Resumes $argv[1] fibers in turn. Each computes for $argv[2] steps between two switches, beside $argv[3] that only wait.

function await(): void { Fiber::suspend(); }
function serve(int $steps): void {
    for ($sum = 0;; await()) { for ($i = 0; $i < $steps; $i++) { $sum = ($sum * 31 + $i) % 65521; } }
}

ini_set('memory_limit', '-1');
ini_set('fiber.stack_size', '64K');
[, $busy, $steps, $waiting] = array_map('intval', $argv);
for ($i = 0; $i < $waiting; $i++) { ($idle[] = new Fiber('await'))->start(); }
for ($i = 0; $i < $busy; $i++) { ($fibers[] = new Fiber('serve'))->start($steps); }
for ($round = 0; $round < 500000 / $busy; $round++) {
    foreach ($fibers as $fiber) { $fiber->resume(); }
}
echo "done\n";
