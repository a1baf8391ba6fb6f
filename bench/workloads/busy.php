<?php
// Keeps a core busy for the seconds given, with a stack that changes all the time.
function render(int $depth): string { return $depth ? md5(render($depth - 1)) : json_encode(range(1, 50)); }

for ($end = hrtime(true) + $argv[1] * 1e9; hrtime(true) < $end;) { render(mt_rand(0, 30)); }
