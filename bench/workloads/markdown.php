<?php
// Converts a manual from GitHub-flavoured Markdown to HTML (Debian: php-league-commonmark).
require '/usr/share/php/League/CommonMark/autoload.php';

$manual = '';
for ($n = 1; $n <= 20; $n++) {
    $manual .= <<<MARKDOWN
        ## Step $n: *preparing* the `cache`

        Read [the guide](/guide/$n "Guide $n") **before** you start, and keep ~~two~~ three copies of file_$n.
        A line may hold "quotes", <kbd>keys</kbd> &amp; entities, or an address such as <https://example.com/$n>.

        1. Stop the worker.
           - [x] drain queue $n
           - [ ] check the _lock_
        2. Start it again.

        > Nothing is lost if step $n fails.

        | name | size |
        |------|-----:|
        | a$n  | $n   |

        ```php
        echo $n < 3;
        ```


        MARKDOWN;
}

$converter = new League\CommonMark\GithubFlavoredMarkdownConverter();
$hash = hash_init('crc32b');
for ($round = 0, $rounds = 40 * (float) ($argv[1] ?? 1); $round < $rounds; $round++) {
    hash_update($hash, (string) $converter->convert("# Edition $round\n\n$manual"));
}
echo hash_final($hash), "\n";
