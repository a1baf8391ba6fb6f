<?php
// A hook that waits for another program.
$wgHooks['BeforePageDisplay'][] = function (OutputPage $page): void {
    $page->addMeta('revision', (string) shell_exec('sleep 0.06; echo 1')); // planted
};
