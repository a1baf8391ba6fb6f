<?php
// Short calls get a string that PHP has just built. Once it is freed, a secret of the same length takes its memory.
function apply_filters($hook_name, $ms) { for ($i = 0; $i < 60; $i++); $ms && spin($ms); }
function option($name, $ms = 0) { apply_filters("option_$name", $ms); }
function query($db, $digit) { $db->exec("SELECT $digit"); }
function login($rest) { $secret = "hunter$rest"; for ($i = 0; $i < 300; $i++); return strlen($secret); }

$db = class_exists('PDO') ? new PDO('sqlite::memory:') : null;
checkpoint('ready');
option('slow', 200);
for ($end = hrtime(true) + 1e9; hrtime(true) < $end; login('two')) { option('home'); }
for ($end = hrtime(true) + 5e8; $db && hrtime(true) < $end; login('two')) { query($db, 1); }
