<?php
// A plugin whose top level runs a slow statement.
$GLOBALS['wpdb']->query('SELECT SLEEP(0.05)'); // planted
