<?php
// A request of about a tenth of a millisecond, with a few calls and allocations.
function row(int $id): array { return ['id' => $id, 'name' => "item $id", 'hash' => md5((string) $id)]; }

echo json_encode(array_map('row', range(1, 200))), "\n";
