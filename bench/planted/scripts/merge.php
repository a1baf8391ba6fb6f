<?php
// A list that is copied whole for each row that is added to it.
function rows(int $page): array { return [['page' => $page], ['page' => -$page]]; }

$all = [];
for ($page = 0; $page < 6000; $page++) {
    $rows = rows($page);
    $all = array_merge($all, $rows); // planted
}
