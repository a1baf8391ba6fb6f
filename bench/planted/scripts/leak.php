<?php
// A worker with a large cache from its start-up, and a smaller log that never stops growing.
final class Worker {
    private static array $log = [];
    public function __construct(private string $cache) {}
    public function handle(int $job): void {
        self::$log[$job] = str_pad("job $job", 40000); // planted
        usleep(15000);
    }
}

$worker = new Worker(str_repeat('c', 29 << 20));
for ($job = 0; $job < 300; $job++) {
    $worker->handle($job);
}
