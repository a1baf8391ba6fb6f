<?php
// Takes a snapshot of the heap when the script has ended.
register_shutdown_function('Prof\snapshot');
