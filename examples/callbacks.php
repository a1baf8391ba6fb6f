<?php

// Says on stderr when each phase of a request runs. With PROF_SHOW_CALLBACKS=1, both libraries say so too.

$say = function (string $phase): void {
    file_put_contents('php://stderr', "script: $phase\n");
};
ob_start(function (string $output) use ($say): string {
    $say('output flush');
    return $output;
});
register_shutdown_function($say, 'shutdown function');
$object = new class ($say) {
    private Closure $say;

    public function __construct(Closure $say)
    {
        $this->say = $say;
    }

    public function __destruct()
    {
        ($this->say)('destructor');
    }
};
$say('execution');
