<?php
// A plugin that looks for an override of each block, in many folders.
add_filter('render_block', function (string $html, array $block): string {
    foreach (range(1, 150) as $folder) {
        $html = file_exists(WP_CONTENT_DIR . "/overrides/$folder/{$block['blockName']}.php") ? '' : $html; // planted
    }
    return $html;
}, 10, 2);
