<?php
// One event loop for the tests: Swoole's, its stand-in's, or else one of fibers.

$GLOBALS['timers'] = new SplMinHeap();
$GLOBALS['truth'] = ['running' => [], 'suspended' => []];

/** Runs a task until it first pauses. */
function spawn(callable $task): void {
    function_exists('go') ? go($task) : (new Fiber($task))->start();
}

/** Suspends the running task for at least this long. */
function pause(float $ms): void {
    if (function_exists('coroutine_sleep')) {
        coroutine_sleep($ms / 1000);
    } elseif (function_exists('go')) {
        Swoole\Coroutine::sleep($ms / 1000);
    } else {
        $GLOBALS['timers']->insert([hrtime(true) + $ms * 1e6, spl_object_id(Fiber::getCurrent()), Fiber::getCurrent()]);
        Fiber::suspend();
    }
}

/** Returns once all tasks have ended. */
function run_loop(): void {
    if (function_exists('go')) {
        function_exists('coroutine_sleep') ? swoole_event_wait() : Swoole\Event::wait();
    }
    while (!$GLOBALS['timers']->isEmpty()) {
        [$due, , $fiber] = $GLOBALS['timers']->extract();
        $due > hrtime(true) && usleep(max(0, (int) (($due - hrtime(true)) / 1000)));
        $fiber->resume();
    }
}

/** Calls a function, and adds its time by the stopwatch to what is known to be true of it. */
function clocked(string $state, string $function): void {
    $ns = lap($function);
    $GLOBALS['truth'][$state][$function] = ($GLOBALS['truth'][$state][$function] ?? 0) + $ns;
}
