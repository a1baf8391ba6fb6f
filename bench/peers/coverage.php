<?php
// Records which lines ran, and writes them when the script ends.
xdebug_start_code_coverage();
register_shutdown_function(static function (): void {
    file_put_contents(get_cfg_var('bench.out') . '/' . hrtime(true), json_encode(xdebug_get_code_coverage()));
});
