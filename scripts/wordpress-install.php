<?php
// Installs the WordPress in the folder given, with thirty posts in five categories, each with tags and comments.
define('WP_INSTALLING', true);
require $argv[1] . '/wp-load.php';
require ABSPATH . 'wp-admin/includes/upgrade.php';

wp_install('Field notes', 'admin', 'admin@example.invalid', false, '', wp_generate_password());
update_option('show_avatars', 0);

mt_srand(1);
function words(int $count): string {
    $words = ['river', 'stone', 'morning', 'north', 'path', 'heron', 'rain', 'field', 'under', 'the', 'a', 'slowly'];
    return ucfirst(implode(' ', array_map(fn (): string => $words[mt_rand(0, count($words) - 1)], range(1, $count))));
}

for ($number = 1; $number <= 30; $number++) {
    $content = '<!-- wp:heading --><h2>' . words(4) . '</h2><!-- /wp:heading -->';
    for ($paragraph = 0; $paragraph < 6; $paragraph++) {
        $content .= '<!-- wp:paragraph --><p>' . words(60) . '.</p><!-- /wp:paragraph -->';
    }
    $post = wp_insert_post([
        'post_title' => words(5),
        'post_content' => $content,
        'post_status' => 'publish',
        'post_author' => 1,
        'post_date' => sprintf('2024-01-%02d 12:00:00', $number),
    ]);
    wp_set_object_terms($post, 'Walk ' . $number % 5, 'category');
    wp_set_object_terms($post, [words(1), words(1)], 'post_tag');
    for ($comment = 0; $comment < 3; $comment++) {
        wp_insert_comment(['comment_post_ID' => $post, 'comment_author' => words(1), 'comment_content' => words(20)]);
    }
}
