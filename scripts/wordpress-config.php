<?php
// wp-config.php of the site that scripts/wordpress sets up.
define('DB_NAME', 'wordpress');
define('DB_USER', 'wordpress');
define('DB_PASSWORD', '');
define('DB_HOST', 'localhost:' . dirname(__DIR__) . '/db/socket');
define('DB_CHARSET', 'utf8mb4');
$table_prefix = 'wp_';

// Several servers share the site, each on its own port.
define('WP_HOME', 'http://' . ($_SERVER['HTTP_HOST'] ?? '127.0.0.1'));
define('WP_SITEURL', WP_HOME);

// The site makes no request of its own. The constant spares the site's own host, so the filter refuses the rest.
define('DISABLE_WP_CRON', true);
define('AUTOMATIC_UPDATER_DISABLED', true);
define('WP_HTTP_BLOCK_EXTERNAL', true);
$GLOBALS['wp_filter']['pre_http_request'][10][] = [
    'function' => fn (): WP_Error => new WP_Error('blocked', 'This site makes no HTTP requests.'),
    'accepted_args' => 0,
];
$GLOBALS['wp_filter']['pre_wp_mail'][10][] = ['function' => '__return_false', 'accepted_args' => 0];

require_once ABSPATH . 'wp-settings.php';
