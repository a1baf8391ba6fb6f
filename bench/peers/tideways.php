<?php
// Traces every call, and writes the caller/callee pairs when the script ends. bench.flags may hold flags.
tideways_xhprof_enable((int) get_cfg_var('bench.flags'));
register_shutdown_function(static function (): void {
    file_put_contents(get_cfg_var('bench.out') . '/' . hrtime(true), json_encode(tideways_xhprof_disable()));
});
