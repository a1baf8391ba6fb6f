<?php
// Forks as many workers as is given, prints their ids, and ends them when its input ends. Each waits for most of the
// time, as for a database, and then works a little, 20 to 30 calls deep.
function layer(int $depth): void { $depth ? layer($depth - 1) : query(); }
function query(): void { usleep(mt_rand(5000, 50000)); md5(str_repeat('x', 100000)); }

$master = getmypid();
for ($workers = []; count($workers) < $argv[1]; $workers[] = $worker) {
    if (($worker = pcntl_fork()) === 0) {
        for (mt_srand(getmypid()); file_exists("/proc/$master");) { layer(mt_rand(20, 30)); }
        exit;
    }
}
echo implode(' ', $workers), "\n";
fgets(STDIN);
