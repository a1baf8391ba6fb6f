<?php
// Starts and stops a profile 10,000 times around a small job, in the mode given. Prints what each round cost in
// nanoseconds, and the process's size after the first tenth and at the end.
function job(): string { for ($hash = '', $i = 0; $i < 1000; $i++) { $hash = md5($hash); } return $hash; }

function footprint(): array {
    usleep(200000);
    preg_match('/^VmRSS:\s*(\d+)/m', file_get_contents('/proc/self/status'), $size);
    return [$size[1] * 1024 / 1e6, count(glob('/proc/self/task/*')), count(glob('/proc/self/fd/*'))];
}

$rounds = (int) (10000 * (float) ($argv[1] ?? 1));
$options = ['mode' => $argv[2] ?? 'sample'];
$costs = array_fill(0, $rounds, 0);
for ($round = 0; $round < $rounds; $round++) {
    if ($round === intdiv($rounds, 10)) { $early = footprint(); }
    $a = hrtime(true);  Prof\start($options);
    $b = hrtime(true);  job();
    $c = hrtime(true);  Prof\stop();
    $costs[$round] = hrtime(true) - $c + $b - $a;
}
$late = footprint();
echo json_encode(['costs' => $costs, 'early' => $early, 'late' => $late]), "\n";
