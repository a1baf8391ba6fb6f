<?php
// Samples wall time every millisecond, and writes folded stacks when the script ends.
(static function (): void {
    $profiler = new ExcimerProfiler();
    $profiler->setPeriod(0.001);
    $profiler->setEventType(EXCIMER_REAL);
    $profiler->start();
    register_shutdown_function(static function () use ($profiler): void {
        $profiler->stop();
        file_put_contents(get_cfg_var('bench.out') . '/' . hrtime(true), $profiler->getLog()->formatCollapsed());
    });
})();
