<?php

// usage: change.php STEPS HALF TWENTIETH [REQUESTS]
// A fixed amount of work, of which half() does 50% and twentieth() 5%, each times its factor. With REQUESTS, it is
// repeated that often, each time with a profile of its own.

function half(int $steps): int
{
    for ($sum = 0; $steps > 0; $steps--) {
        $sum += crc32(md5("a$steps"));
    }
    return $sum;
}

function twentieth(int $steps): int
{
    for ($sum = 0; $steps > 0; $steps--) {
        $sum += crc32(md5("b$steps"));
    }
    return $sum;
}

function rest(int $steps): int
{
    for ($sum = 0; $steps > 0; $steps--) {
        $sum += crc32(md5("c$steps"));
    }
    return $sum;
}

function request(float $steps, float $half, float $twentieth): int
{
    return half((int) (0.5 * $steps * $half))
        + twentieth((int) (0.05 * $steps * $twentieth))
        + rest((int) (0.45 * $steps));
}

[, $steps, $half, $twentieth] = array_map('floatval', $argv);
if ($argc < 5) {
    request($steps, $half, $twentieth);
}
for ($left = (int) ($argv[4] ?? 0); $left > 0; $left--) {
    Prof\start();
    request($steps, $half, $twentieth);
    Prof\stop();
}
