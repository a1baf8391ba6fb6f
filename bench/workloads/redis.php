<?php
// GETs of distinct keys from the Redis at a socket: redis.php SOCKET COUNT
$redis = new Redis();
$redis->connect($argv[1]);
for ($id = 0; $id < $argv[2]; $id++) { $redis->get("user:$id"); }
