<?php
// A plugin that has no time of its own, as WordPress's core does its work.
add_action('wp_footer', function (): void {
    $links = str_repeat('<p><a href="https://example.org/" title="a">Herons</a> <em>wait</em></p>', 2000);
    echo strlen(wp_kses_post($links)); // planted
});
