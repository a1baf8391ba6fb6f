<?php
// A filter that asks the database about each tag of each post.
add_filter('the_title', function (string $title): string {
    global $wpdb;
    foreach (range(1, 30) as $tag) {
        $title .= $wpdb->get_var($wpdb->prepare("SELECT count FROM $wpdb->term_taxonomy WHERE term_id = %d", $tag)); // planted
    }
    return $title;
});
