<?php
// Samples wall time every millisecond, or as bench.period says. If bench.out is set, writes folded stacks at the end.
(static function (): void {
    $profiler = new ExcimerProfiler();
    $profiler->setPeriod((float) (get_cfg_var('bench.period') ?: 0.001));
    $profiler->setEventType(EXCIMER_REAL);
    $profiler->start();
    register_shutdown_function(static function () use ($profiler): void {
        $profiler->stop();
        if (get_cfg_var('bench.out')) {
            file_put_contents(get_cfg_var('bench.out') . '/' . hrtime(true), $profiler->getLog()->formatCollapsed());
        }
    });
})();
