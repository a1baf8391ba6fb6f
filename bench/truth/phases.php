<?php
// A short run with a first phase, a wait and a last phase. As a page, it runs once for ?ms= and appends its laps to
// the file in bench.laps. As a script, it runs $argv[1] ms for $argv[2] times, each under a profile in mode $argv[3].
function busy(float $ns): void {
    for ($end = hrtime(true) + $ns; hrtime(true) < $end; $text = str_repeat('x', 3000)) {
        for ($sum = $i = 0; $i < 1000; $i++) { $sum += $i; }
    }
}
function first(float $ns): void { busy($ns); }
function middle(float $ns): void { usleep((int) ($ns / 1000)); }
function last(float $ns): void { busy($ns); }

function phases(float $ms): string {
    $a = hrtime(true);  first($ms * 2e5);
    $b = hrtime(true);  middle($ms * 6e5);
    $c = hrtime(true);  last($ms * 2e5);
    return json_encode(['first' => $b - $a, 'middle' => $c - $b, 'last' => hrtime(true) - $c]) . "\n";
}

if (PHP_SAPI !== 'cli') {
    file_put_contents(get_cfg_var('bench.laps'), phases((float) $_GET['ms']), FILE_APPEND);
    return;
}
for ($run = 0; $run < $argv[2]; $run++) {
    Prof\start(['mode' => $argv[3]]);
    $laps = phases((float) $argv[1]);
    Prof\stop();
    echo $laps;
}
