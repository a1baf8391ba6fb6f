<?php
// What the test scripts share.

/** Keeps a processor busy for this long by the clock, and allocates a little so that every mode sees it. */
function spin(float $ms): void {
    for ($end = hrtime(true) + $ms * 1e6; hrtime(true) < $end;) {
        for ($i = 0; $i < 200; $i++) { $text = str_repeat('x', 2000 + $i); }
    }
}

/** Prints one line of JSON. */
function report($value): void {
    echo json_encode($value, JSON_INVALID_UTF8_SUBSTITUTE), "\n";
}

/** Tells the test that the script has got this far, and waits for a line or the end of standard input. */
function checkpoint(string $name): void {
    echo "$name\n";
    fgets(STDIN);
}

/** The names of this process's threads. */
function threads(): array {
    return array_map(fn ($path) => trim(file_get_contents($path)), glob('/proc/self/task/*/comm'));
}

/** Resident memory, in bytes. */
function resident(): int {
    preg_match('/RssAnon:\s*(\d+)/', file_get_contents('/proc/self/status'), $match);
    return 1024 * $match[1];
}

function descriptors(): int {
    return count(scandir('/proc/self/fd'));
}

function jit_is_on(): bool {
    return opcache_get_status(false)['jit']['on'] ?? false;
}
