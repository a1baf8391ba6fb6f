<?php
// A hook with a pattern that backtracks.
$wgHooks['OutputPageBeforeHTML'][] = function (OutputPage $page, string &$html): void {
    foreach (range(1, 40) as $paragraph) {
        $html .= preg_match('/^(\w+\s?)+$/', "herons wait in the river $paragraph and rarely move!"); // planted
    }
};
