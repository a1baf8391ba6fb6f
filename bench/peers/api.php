<?php
// Profiles the script through prof's PHP API, in the mode that bench.mode names.
Prof\start(['mode' => get_cfg_var('bench.mode')]);
register_shutdown_function('Prof\stop');
