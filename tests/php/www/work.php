<?php
// Works, sleeps for `sleep` milliseconds, and answers with the worker's process id.
require_once __DIR__ . '/lib.php';

function handle(): void {
    work();
    usleep(1000 * (int) ($_GET['sleep'] ?? 0));
}

handle();
http_response_code((int) ($_GET['status'] ?? 200));
echo getmypid();
