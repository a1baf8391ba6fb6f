<?php
// What the test scripts share.

/** Keeps a processor busy for this long by the clock. It allocates for alloc mode, and a trace subtracts little. */
function spin(float $ms): void {
    for ($end = hrtime(true) + $ms * 1e6; hrtime(true) < $end;) {
        for ($i = 0; $i < 2000; $i++) { $i % 100 || $text = str_repeat('x', 2000 + $i); }
    }
}

/** How often the ticker thread has gone to sleep. */
function ticks(): int {
    foreach (glob('/proc/self/task/*/status') as $path) {
        if (preg_match('/prof-ticker.*\nvoluntary_ctxt_switches:\s*(\d+)/s', (string) @file_get_contents($path), $match)) {
            return (int) $match[1];
        }
    }
    return 0;
}

/** Yields at least once, and until a running profile has had this many ticks, however busy the machine is. */
function for_ticks(int $count): Generator {
    $enough = ticks() + $count;
    $deadline = hrtime(true) + 5e9;
    do {
        yield;
    } while (extension_loaded('prof') && Prof\is_running() && ticks() < $enough && hrtime(true) < $deadline);
}

/** Works until a running profile has surely seen it. */
function work(): void {
    foreach (for_ticks(6) as $_) { spin(2); }
}

/** The nanoseconds that a call takes. */
function lap(callable $call): int {
    $started = hrtime(true);
    $call();
    return hrtime(true) - $started;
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
