<?php
// A request that starts its session while another process holds the session's file.
ini_set('session.save_path', __DIR__);
session_id('visitor');
$holder = popen('flock ' . escapeshellarg(__DIR__ . '/sess_visitor') . ' -c "echo locked; sleep 0.3"', 'r');
fgets($holder);
session_start(); // planted
